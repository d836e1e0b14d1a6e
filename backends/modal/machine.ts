import { randomBytes } from 'node:crypto';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { ReadableStream } from 'node:stream/web';
import type { ContainerProcess, Sandbox } from 'modal';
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
import { HOLD_COMMAND, shellCommand } from './scripts.ts';
import type { SnapshotLog } from './snapshots.ts';

/** The SDK does not split writes, and the server's limit is not published. This is well under gRPC's usual 4 MiB. */
const MAX_WRITE = 1024 * 1024;

/**
 * A channel to a process started with `shellCommand`. The SDK resumes each stream from its offset after a cut, so an
 * error here is final. `explain` says what became of the link.
 */
function channelTo(process: ContainerProcess<Uint8Array>, explain: (error: unknown) => Promise<string>): Channel {
  const writer = process.stdin.getWriter();
  const outputOf = (stream: unknown): Readable => Readable.fromWeb(stream as ReadableStream<Uint8Array>);
  const [stdout, stderr] = [outputOf(process.stdout), outputOf(process.stderr)];
  let greeting = [Buffer.from('\n')];
  let dropped = false;

  async function send(chunks: Buffer[]): Promise<void> {
    const bytes = Buffer.concat([...greeting, ...chunks]);
    greeting = [];
    for (let at = 0; at < bytes.length && !dropped; at += MAX_WRITE) {
      await writer.write(bytes.subarray(at, at + MAX_WRITE));
    }
  }

  const stdin = new Writable({
    writev: (writes, done) => send(writes.map(({ chunk }) => chunk)).then(() => done(), done),
    final: (done) => writer.close().then(() => done(), done),
  });
  // The SDK's `wait` would be one more open call, and it retries for ever when the sandbox's host is gone.
  const ended = new Promise((resolve, reject) => {
    stdin.on('error', reject);
    Promise.all([finished(stdout), finished(stderr)]).then(resolve, reject);
  });
  return {
    stdin,
    stdout,
    stderr,
    closed: ended.then(
      () => undefined,
      (error: unknown) => (dropped ? undefined : explain(error)),
    ),
    destroy() {
      if (dropped) return;
      dropped = true;
      // An exec cannot be killed, but the shell ends with its input. If that does not arrive, its lease runs out.
      if (!stdout.readableEnded && !stdout.errored) writer.close().catch(() => {});
      for (const stream of [stdin, stdout, stderr]) stream.destroy();
    },
  };
}

/** As long as Modal keeps an exit snapshot, which cannot be changed. */
const KEEP_MS = 30 * 24 * 60 * 60_000;
const SNAPSHOT_LIMIT_MS = 10 * 60_000;
const SCRIPT_LIMIT_MS = 60_000;
const POLL_LIMIT_MS = 5000;

export type MachineParts = { api: ModalApi; log: SnapshotLog; request: SandboxRequest; lingerSeconds: number };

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
    const { api, log, request } = this.#parts;
    const limits = { ttlMs: keepMs(request, KEEP_MS), timeoutMs: SNAPSHOT_LIMIT_MS };
    if (await this.#hasEnded()) return;
    const { imageId } = await api.call("save the sandbox's files", async () => {
      // With no shell left, a large snapshot could outlast the sandbox.
      const hold = await this.#sandbox.exec(HOLD_COMMAND, { timeoutMs: SNAPSHOT_LIMIT_MS });
      return this.#sandbox.snapshotFilesystem(limits).finally(() => hold.closeStdin());
    });
    await log.add('asleep', this.#sandbox.sandboxId, imageId);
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
