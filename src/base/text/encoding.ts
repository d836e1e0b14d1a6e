// Turns bytes into text and back. A byte order mark names the encoding, and text without one is UTF-8. Nothing is
// guessed from the content.

export type Encoding = {
  name: 'utf-8' | 'utf-16le' | 'utf-16be';
  /** The byte order mark. Empty when the text has none. */
  mark: Buffer;
  /** The bytes in one code unit. */
  unit: 1 | 2;
};

export const UTF8: Encoding = { name: 'utf-8', mark: Buffer.alloc(0), unit: 1 };
const WITH_BOM: readonly Encoding[] = [
  { name: 'utf-8', mark: Buffer.of(0xef, 0xbb, 0xbf), unit: 1 },
  { name: 'utf-16le', mark: Buffer.of(0xff, 0xfe), unit: 2 },
  { name: 'utf-16be', mark: Buffer.of(0xfe, 0xff), unit: 2 },
];

export const encodingOf = (bytes: Uint8Array): Encoding =>
  WITH_BOM.find(({ mark }) => mark.equals(bytes.subarray(0, mark.length))) ?? UTF8;

/** The text without its byte order mark, and with U+FFFD for bytes that stand for no character. */
export const decode = (bytes: Uint8Array): string => new TextDecoder(encodingOf(bytes).name).decode(bytes);

/** Adds no byte order mark. */
export function encode(text: string, { name }: Encoding): Buffer {
  const bytes = Buffer.from(text, name === 'utf-8' ? 'utf8' : 'utf16le');
  return name === 'utf-16be' ? bytes.swap16() : bytes;
}
