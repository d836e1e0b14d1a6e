import { randomBytes } from 'node:crypto';
import type { Readable } from 'node:stream';
import type { Sandbox } from '@daytona/sdk';
import {
  type Channel,
  type CloudMachine,
  ignoreStatus,
  isTransient,
  keepAwake,
  LogChannel,
  type LoggedProcess,
  type ServiceCall,
  type ServiceFailure,
  uploadInPieces,
} from '../kit.ts';
import { BAD_REQUEST, type DaytonaApi, GONE, NOT_FOUND, whileBusy } from './api.ts';

/** Daytona's proxy answers 400 for a sandbox that is not running. */
const ifStopped = ignoreStatus(BAD_REQUEST, NOT_FOUND, GONE);

/** The SDK passes on this many held-back characters as the socket closes, where nothing would catch a throw. */
const HELD_BACK = 2;

/** The target drops a repeated message. But one that timed out may still be on its way, and the two would mix. */
const safeToResend = (failure: ServiceFailure): boolean =>
  isTransient(failure) && failure.status !== 504 && !/timed out/.test(failure.said);

/** Starts `sh` in a session of its own. `onEnd` is given the removal of that session, with its log. */
function startShell(
  { process: toolbox }: Sandbox,
  call: ServiceCall,
  onEnd: (removal: Promise<void>) => void,
): Promise<LoggedProcess> {
  return call('start a shell', async () => {
    // A new one for each try, since a command whose answer was lost would hold its session for ever.
    const session = `cordon-${randomBytes(8).toString('hex')}`;
    const end = (): void => onEnd(toolbox.deleteSession(session).catch(() => {}));
    try {
      await toolbox.createSession(session);
      const { cmdId } = await toolbox.executeSessionCommand(session, {
        command: 'sh',
        runAsync: true,
        suppressInputEcho: true,
      });
      return {
        end,
        write: (text, signal) =>
          call('pass input on', () => toolbox.sendSessionCommandInput(session, cmdId, text), {
            signal,
            repeatIf: safeToResend,
          }),
        async read(onText) {
          const onStdout = (text: string): void => {
            // The SDK has no other way to hang up.
            if (!onText(text) && text.length > HELD_BACK) throw new Error('hung up');
          };
          await toolbox.getSessionCommandLogs(session, cmdId, onStdout, () => {});
        },
        async fate(signal) {
          const get = () => toolbox.getSessionCommand(session, cmdId);
          const now = await call('find the shell', get, { signal }).catch(ifStopped);
          if (!now) return 'Daytona has stopped the sandbox';
          return typeof now.exitCode === 'number' ? 'the shell in the sandbox ended' : undefined;
        },
      };
    } catch (error) {
      end();
      throw error;
    }
  });
}

export type DaytonaLifetime = { lingerMinutes: number; keepMinutes: number; notice(text: string): void };

export class DaytonaMachine implements CloudMachine {
  readonly #api: DaytonaApi;
  readonly #sandbox: Sandbox;
  readonly #upkeep: DaytonaLifetime;
  readonly #released = new AbortController();
  #removals: Promise<unknown> = Promise.resolve();

  constructor(api: DaytonaApi, sandbox: Sandbox, upkeep: DaytonaLifetime) {
    this.#api = api;
    this.#sandbox = sandbox;
    this.#upkeep = upkeep;
    keepAwake(upkeep.lingerMinutes * 60_000, this.#released.signal, () => sandbox.refreshActivity());
  }

  async run(script: string): Promise<string> {
    // Some versions of the daemon split the command into words themselves, by rules that are not the shell's.
    const command = `sh -c "echo ${Buffer.from(script).toString('base64')} | base64 -d | sh"`;
    return (await this.#api.call('run a command', () => this.#sandbox.process.executeCommand(command))).result;
  }

  async shell(): Promise<Channel | 'asleep'> {
    const onEnd = (removal: Promise<void>): void => {
      this.#removals = Promise.all([this.#removals, removal]).then(() => {});
    };
    try {
      return new LogChannel(await startShell(this.#sandbox, this.#api.call, onEnd));
    } catch (error) {
      if (await this.#isRunning().catch(() => true)) throw error;
      return 'asleep';
    }
  }

  upload(path: string, content: Readable): Promise<void> {
    const put = (name: string, bytes: Buffer) =>
      this.#api.call('take a file', () => this.#sandbox.fs.uploadFile(bytes, name));
    return uploadInPieces({ put, run: (script) => this.run(script) }, path, content);
  }

  download(path: string): Promise<AsyncIterable<Uint8Array>> {
    return this.#api.call('send a file', () => this.#sandbox.fs.downloadFileStream(path));
  }

  async hibernate(): Promise<void> {
    const { lingerMinutes, keepMinutes, notice } = this.#upkeep;
    const sandbox = this.#sandbox;
    if (sandbox.gpu) {
      return notice(`A sandbox with a GPU cannot sleep. Daytona removes it after ${lingerMinutes} more idle minutes.`);
    }
    // A shell's log holds its variables, which must not stay on the disk.
    await this.#removals;
    const stop = async (): Promise<void> => {
      if (!(await this.#isRunning())) return;
      if (sandbox.autoDeleteInterval !== keepMinutes) await sandbox.setAutoDeleteInterval(keepMinutes);
      await sandbox.stop();
    };
    await this.#api.call('stop the sandbox', stop, { repeatIf: whileBusy }).catch(ignoreStatus(NOT_FOUND));
  }

  release(): void {
    this.#released.abort();
  }

  async #isRunning(): Promise<boolean> {
    return (await this.#api.find(this.#sandbox.id))?.state === 'started';
  }
}
