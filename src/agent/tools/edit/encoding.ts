/** How a file's text is stored. Only a byte order mark decides it: a file without one is read as UTF-8. */
export type Encoding = {
  name: 'utf-8' | 'utf-16le' | 'utf-16be';
  /** Empty when the file has none. */
  mark: Buffer;
  /** The bytes in one code unit. */
  unit: 1 | 2;
};

const MARKED: readonly Encoding[] = [
  { name: 'utf-8', mark: Buffer.of(0xef, 0xbb, 0xbf), unit: 1 },
  { name: 'utf-16le', mark: Buffer.of(0xff, 0xfe), unit: 2 },
  { name: 'utf-16be', mark: Buffer.of(0xfe, 0xff), unit: 2 },
];
const UNMARKED: Encoding = { name: 'utf-8', mark: Buffer.alloc(0), unit: 1 };

export function encodingOf(bytes: Buffer): Encoding {
  return MARKED.find(({ mark }) => bytes.subarray(0, mark.length).equals(mark)) ?? UNMARKED;
}

/** The text without its mark, and with U+FFFD for bytes that stand for no character. */
export function decode(bytes: Buffer): string {
  return new TextDecoder(encodingOf(bytes).name).decode(bytes);
}

/** Without the mark. */
export function encode(text: string, { name }: Encoding): Buffer {
  const bytes = Buffer.from(text, name === 'utf-8' ? 'utf8' : 'utf16le');
  return name === 'utf-16be' ? bytes.swap16() : bytes;
}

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
