import { randomBytes } from 'node:crypto';
import { PassThrough, Writable } from 'node:stream';
import type { Channel } from '../../backends/contract.ts';
import { compact } from './script-text.ts';
import codecScript from './scripts/text-codec.sh';

const MAX_MESSAGE = 256 * 1024;
const MAX_LINE = 8192;

/** A channel that carries bytes, over one that carries only lines of text. */
export function overText(text: Channel): Channel {
  const prefix = `@${randomBytes(4).toString('hex')}`;
  const outputs = { o: new PassThrough(), e: new PassThrough() };
  let onReady = (): void => {};
  let onExit = (): void => {};
  const ready = new Promise<void>((resolve) => (onReady = resolve));
  const exited = new Promise<undefined>((resolve) => (onExit = () => resolve(undefined)));

  const resumeIfDrained = (): void => {
    if (!outputs.o.writableNeedDrain && !outputs.e.writableNeedDrain) text.stdout.resume();
  };
  for (const output of Object.values(outputs)) output.on('drain', resumeIfDrained);

  let partial = '';
  text.stdout.on('data', (chunk: Buffer | string) => {
    const lines = (partial + chunk.toString('latin1')).split('\n');
    partial = (lines.pop() ?? '').slice(-MAX_LINE);
    for (const line of lines) {
      const start = line.indexOf(prefix);
      const kind = start < 0 ? undefined : line[start + prefix.length];
      if (kind === 'r') onReady();
      else if (kind === 'x') onExit();
      else if (kind === 'o' || kind === 'e') {
        if (!outputs[kind].write(Buffer.from(line.slice(start + prefix.length + 1), 'base64'))) text.stdout.pause();
      }
    }
  });
  text.stderr.resume();
  for (const stream of [text.stdin, text.stdout, text.stderr]) stream.on('error', () => {});

  let number = 0;
  async function send(bytes: Buffer): Promise<void> {
    await ready;
    for (let at = 0; at < bytes.length; at += MAX_MESSAGE) {
      const encoded = bytes.toString('base64', at, at + MAX_MESSAGE);
      await new Promise((sent) => text.stdin.write(`${++number} ${encoded.length}\n${encoded}\n`, sent));
    }
  }

  text.stdin.write(`{\n_prefix=${prefix}\n${compact(codecScript)}\nexit\n}\n`);
  return {
    stdin: new Writable({
      writev: (writes, done) => send(Buffer.concat(writes.map(({ chunk }) => chunk))).then(() => done(), done),
    }),
    stdout: outputs.o,
    stderr: outputs.e,
    closed: Promise.race([text.closed, exited]),
    destroy: () => text.destroy(),
  };
}
