import type { Change } from '../../../base/text/change.ts';
import { encodingOf, unitAt } from './encoding.ts';

const CONTEXT_LINES = 3;
const BLOCK_BYTES = 4096;
const LF = 0x0a;

/**
 * Cuts a change down to the lines from its first difference to its last, with the context that a diff shows. It works
 * on the bytes, so what looks at the result costs as much as the change does, and not as much as the file.
 */
export function changedPart(change: Change): Change & { linesBefore: number } {
  const { path, before, after } = change;
  if (!before || !after || encodingOf(before) !== encodingOf(after)) return { ...change, linesBefore: 0 };
  const encoding = encodingOf(before);
  const { mark, unit } = encoding;
  const startsLine = (offset: number): boolean => unitAt(before, offset - unit, encoding) === LF;

  const shorter = Math.min(before.length, after.length);
  const head = commonLength(shorter, (bytes, from, to) => bytes.subarray(from, to), before, after);
  const fromEnd = (bytes: Buffer, from: number, to: number) => bytes.subarray(bytes.length - to, bytes.length - from);
  const tail = commonLength(shorter - head, fromEnd, before, after);

  let start = head - (head % unit);
  for (let lines = 0; start > mark.length; start -= unit) if (startsLine(start) && ++lines > CONTEXT_LINES) break;
  let end = before.length - (tail - (tail % unit));
  for (let lines = 0; end < before.length && lines <= CONTEXT_LINES; ) {
    end += unit;
    if (startsLine(end)) lines++;
  }
  let linesBefore = 0;
  for (let offset = mark.length + unit; offset <= start; offset += unit) if (startsLine(offset)) linesBefore++;

  const cut = (bytes: Buffer): Buffer => {
    const to = bytes.length - (before.length - end);
    return start === mark.length ? bytes.subarray(0, to) : withMark(mark, bytes.subarray(start, to));
  };
  return { path, before: cut(before), after: cut(after), linesBefore };
}

const withMark = (mark: Buffer, bytes: Buffer): Buffer => (mark.length > 0 ? Buffer.concat([mark, bytes]) : bytes);

function commonLength(
  most: number,
  part: (bytes: Buffer, from: number, to: number) => Buffer,
  a: Buffer,
  b: Buffer,
): number {
  let length = 0;
  for (const step of [BLOCK_BYTES, 1]) {
    while (length + step <= most && part(a, length, length + step).equals(part(b, length, length + step)))
      length += step;
  }
  return length;
}
