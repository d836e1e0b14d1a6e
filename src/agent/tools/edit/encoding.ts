import type { Encoding } from '../../../base/text/encoding.ts';

/** The code unit that starts at a byte offset. */
export function unitAt(bytes: Buffer, offset: number, { name, unit }: Encoding): number | undefined {
  if (offset < 0 || offset + unit > bytes.length) return undefined;
  if (unit === 1) return bytes[offset];
  return name === 'utf-16le' ? bytes.readUInt16LE(offset) : bytes.readUInt16BE(offset);
}

/** How many bytes at `offset` were decoded to the UTF-16 code unit `code`. */
export function widthAt(bytes: Buffer, offset: number, code: number, { unit }: Encoding): number {
  if (unit === 2) return 2;
  if (code < 0x80) return 1;
  // Each half of a surrogate pair counts for half of its four bytes.
  if (code < 0x800 || (code >= 0xd800 && code <= 0xdfff)) return 2;
  if (code !== 0xfffd) return 3;
  // One U+FFFD stands for itself, or for as much of a broken sequence as could have begun a whole one.
  const continues = (width: number): boolean =>
    ((bytes[offset + width] ?? 0) & 0xc0) === 0x80 && bytes.toString('utf8', offset, offset + width + 1) === '\ufffd';
  let width = 1;
  while (continues(width)) width++;
  return width;
}
