import { randomBytes } from 'node:crypto';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import type { Sandbox } from 'modal';
import {
  type Channel,
  type CloudMachine,
  countdownSignal,
  keepMs,
  messageOf,
  type SandboxRequest,
  uploadInPieces,
} from '../kit.ts';
import type { ModalApi } from './api.ts';
import { channelTo } from './channel.ts';
import type { SessionLedger } from './ledger.ts';
import { HOLD_COMMAND, shellCommand } from './scripts.ts';

/** As long as Modal keeps an exit snapshot, which cannot be changed. */
const KEEP_MS = 30 * 24 * 60 * 60_000;
const SNAPSHOT_LIMIT_MS = 10 * 60_000;
const SCRIPT_LIMIT_MS = 60_000;
const POLL_LIMIT_MS = 5000;

export type MachineParts = { api: ModalApi; ledger: SessionLedger; request: SandboxRequest; lingerSeconds: number };

export class ModalMachine implements CloudMachine {
  readonly #sandbox: Sandbox;
  readonly #parts: MachineParts;

  constructor(sandbox: Sandbox, parts: MachineParts) {
    this.#sandbox = sandbox;
    this.#parts = parts;
  }

  run(script: string): Promise<string> {
    return this.#parts.api.call('run a command in the sandbox', async () => {
      const started = await this.#sandbox.exec(['sh', '-c', script], { stderr: 'ignore', timeoutMs: SCRIPT_LIMIT_MS });
      return started.stdout.readText();
    });
  }

  async shell(): Promise<Channel | 'asleep'> {
    const { api, lingerSeconds } = this.#parts;
    const explain = async (error: unknown): Promise<string> =>
      (await this.#hasEnded()) ? 'Modal ended the sandbox' : `the link to Modal was lost (${messageOf(error)})`;
    try {
      const start = () => this.#sandbox.exec(shellCommand(lingerSeconds), { mode: 'binary' });
      return channelTo(await api.call('start a shell', start), explain);
    } catch (error) {
      if (await this.#hasEnded()) return 'asleep';
      throw error;
    }
  }

  upload(path: string, content: Readable): Promise<void> {
    const put = (name: string, bytes: Buffer): Promise<void> =>
      this.#parts.api.call('take a file', () => this.#sandbox.filesystem.writeBytes(bytes, name));
    return uploadInPieces({ put, run: (script) => this.run(script) }, path, content);
  }

  /** By way of a file, since the SDK's only other choice is to hold all of it in memory. */
  async download(path: string): Promise<AsyncIterable<Uint8Array>> {
    const { api, request } = this.#parts;
    const spool = join(request.stateDir, `download-${randomBytes(6).toString('hex')}`);
    try {
      await api.call('send a file', () => this.#sandbox.filesystem.copyToLocal(path, spool));
      return (await open(spool)).createReadStream();
    } finally {
      await rm(spool, { force: true });
    }
  }

  /** The exit snapshot is only Modal's best effort, so the sandbox is not ended until its files are safe. */
  async hibernate(): Promise<void> {
    const { api, ledger, request } = this.#parts;
    const limits = { ttlMs: keepMs(request, KEEP_MS), timeoutMs: SNAPSHOT_LIMIT_MS };
    if (await this.#hasEnded()) return;
    const { imageId } = await api.call("save the sandbox's files", async () => {
      // With no shell left, a large snapshot could outlast the sandbox.
      const hold = await this.#sandbox.exec(HOLD_COMMAND, { timeoutMs: SNAPSHOT_LIMIT_MS });
      return this.#sandbox.snapshotFilesystem(limits).finally(() => hold.closeStdin());
    });
    await ledger.add('asleep', this.#sandbox.sandboxId, imageId);
    await api.terminate(this.#sandbox);
  }

  release(): void {
    this.#sandbox.detach();
  }

  /** False too when Modal cannot be asked. */
  #hasEnded(): Promise<boolean> {
    return this.#parts.api
      .find('ask after the sandbox', () => this.#sandbox.poll(), countdownSignal(POLL_LIMIT_MS))
      .then(
        (exitCode) => exitCode !== null,
        () => false,
      );
  }
}
