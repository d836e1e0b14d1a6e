import { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { ReadableStream } from 'node:stream/web';
import type { ContainerProcess } from 'modal';
import type { Channel } from '../kit.ts';

/** The SDK does not split writes, and the server's limit is not published. This is well under gRPC's usual 4 MiB. */
const MAX_WRITE = 1024 * 1024;

/**
 * A channel to a process started with `shellCommand`. The SDK resumes each stream from its offset after a cut, so an
 * error here is final. `explain` says what became of the link.
 */
export function channelTo(
  process: ContainerProcess<Uint8Array>,
  explain: (error: unknown) => Promise<string>,
): Channel {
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
