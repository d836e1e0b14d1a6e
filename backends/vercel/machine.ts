import type { Readable } from 'node:stream';
import type { Command, Sandbox, Session } from '@vercel/sandbox';
import {
  type Channel,
  type CloudMachine,
  CordonError,
  ignoreStatus,
  keepAwake,
  LogChannel,
  type LoggedProcess,
  RequestFailed,
  uploadInPieces,
} from '../kit.ts';
import { GONE, IN_TRANSITION, limited, NOT_FOUND, type VercelApi } from './api.ts';

const ifStopped = ignoreStatus(NOT_FOUND, GONE, IN_TRANSITION);

export type VercelLifetime = { lingerMs: number; notice(text: string): void };

/** Works on the session, not the sandbox, whose own methods would resume a stopped one unasked, perhaps empty. */
export class VercelMachine implements CloudMachine {
  readonly #api: VercelApi;
  readonly #sandbox: Sandbox;
  readonly #session: Session;
  readonly #upkeep: VercelLifetime;
  readonly #released = new AbortController();
  #atLimit = false;

  constructor(api: VercelApi, sandbox: Sandbox, upkeep: VercelLifetime) {
    this.#api = api;
    this.#sandbox = sandbox;
    this.#session = sandbox.currentSession();
    this.#upkeep = upkeep;
    keepAwake(upkeep.lingerMs, this.#released.signal, () => this.extend());
  }

  async run(script: string): Promise<string> {
    const run = async () => (await this.#session.runCommand('sh', ['-c', script], limited())).stdout();
    return this.#api.call('run a command', run);
  }

  async shell(): Promise<Channel | 'asleep'> {
    // A repeat may leave a second `sh` behind, which is sent no script and so does nothing.
    const start = () => this.#session.runCommand({ cmd: 'sh', detached: true, stdin: true, ...limited() });
    const command = await this.#api.call('start a shell', start).catch(ifStopped);
    return command ? new LogChannel(this.#processOf(command)) : 'asleep';
  }

  upload(path: string, content: Readable): Promise<void> {
    const put = (name: string, bytes: Buffer) =>
      this.#api.call('take a file', () => this.#session.writeFiles([{ path: name, content: bytes }]));
    return uploadInPieces({ put, run: (script) => this.run(script) }, path, content);
  }

  async download(path: string): Promise<AsyncIterable<Uint8Array>> {
    const stream = await this.#api.call('send a file', () => this.#session.readFile({ path }));
    if (stream) return stream as AsyncIterable<Uint8Array>;
    throw new CordonError('NOT_FOUND', `There is no file ${path} in the sandbox.`);
  }

  async hibernate(): Promise<void> {
    await this.#keepFiles();
    await this.#api.call('stop the sandbox', () => this.#session.stop(limited())).catch(ifStopped);
  }

  release(): void {
    this.#released.abort();
  }

  /** Vercel has no idle limit, only a deadline. Moving that along makes one. */
  async extend(): Promise<void> {
    const { lingerMs, notice } = this.#upkeep;
    const { startedAt, createdAt, timeout } = this.#session;
    const leftMs = (startedAt ?? createdAt).getTime() + timeout - this.#api.now;
    if (this.#atLimit || leftMs > lingerMs * 0.8) return;
    try {
      const extend = () => this.#session.extendTimeout(Math.ceil(lingerMs - leftMs), limited());
      await this.#api.call('extend the sandbox', extend, { signal: this.#released.signal });
    } catch (error) {
      if (!(error instanceof RequestFailed && error.status === 400)) return ifStopped(error);
      await this.#keepFiles();
      this.#atLimit = true;
      notice(
        `Vercel stops the sandbox in about ${Math.ceil(leftMs / 1000)} seconds, as your plan allows it no longer. ` +
          'A command that is running then is lost. The next one wakes it, with its files.',
      );
    }
  }

  async #keepFiles(): Promise<void> {
    if (this.#sandbox.persistent) return;
    await this.#api.call("keep the sandbox's files", () => this.#sandbox.update({ persistent: true }, limited()));
  }

  #processOf(command: Command): LoggedProcess {
    const { call } = this.#api;
    return {
      write: (text, signal) =>
        call('pass input on', () => command.writeStdin(text, { abortSignal: signal }), {
          signal,
          repeatIf: ({ status }) => status === 429,
        }),
      read: async (onText, signal) => {
        const logs = command.logs({ signal });
        for await (const { stream, data } of logs) if (stream === 'stdout' && !onText(data)) break;
      },
      fate: async (signal) => {
        const get = () => this.#session.getCommand(command.cmdId, { signal });
        const now = await call('find the shell', get, { signal }).catch(ifStopped);
        if (!now) return 'Vercel has stopped the sandbox';
        return now.exitCode === null ? undefined : 'the shell in the sandbox ended';
      },
      // If this does not arrive, the lease ends the shell.
      end: () => void command.closeStdin({ abortSignal: this.#released.signal }).catch(() => {}),
    };
  }
}
