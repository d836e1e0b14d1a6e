import type { Readable } from 'node:stream';
import type { Sandbox } from '@daytona/sdk';
import { type Channel, type CloudMachine, ignoreStatus, keepAwake, LogChannel, uploadInPieces } from '../kit.ts';
import { type DaytonaApi, NOT_FOUND, whileBusy } from './api.ts';
import { startShell } from './shell.ts';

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
