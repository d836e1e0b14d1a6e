import { once } from 'node:events';
import { visible, visibleLines } from '../../base/text/format.ts';
import { paint } from '../shared/format/paint.ts';

let progressShown = false;

function clearProgress(): void {
  if (progressShown) process.stderr.write('\r\x1b[K');
  progressShown = false;
}

export function notice(text: string): void {
  clearProgress();
  process.stderr.write(`${paint('dim', 'cordon:', process.stderr)} ${visibleLines(text)}\n`);
}

let lastPlainProgress = 0;

/** Rewrites one line on a terminal; elsewhere prints a line every few seconds. Empty text clears it. */
export function progress(text: string): void {
  clearProgress();
  if (!text) return;
  if (process.stderr.isTTY) {
    // With wrapping off, since wide characters would reach a second line, which is not cleared.
    process.stderr.write(`\x1b[?7l${visible(text).slice(0, (process.stderr.columns || 80) - 1)}\x1b[?7h`);
    progressShown = true;
  } else if (Date.now() - lastPlainProgress > 5000) {
    lastPlainProgress = Date.now();
    notice(text);
  }
}

/** Waits while the reader is behind, so that long output needs no memory. */
export async function write(data: string | Uint8Array, stream: NodeJS.WriteStream = process.stdout): Promise<void> {
  clearProgress();
  // The stream's failure is dealt with in program.ts.
  if (!stream.write(data)) await once(stream, 'drain').catch(() => {});
}

export function printJson(value: unknown): Promise<void> {
  return write(`${JSON.stringify(value)}\n`);
}
