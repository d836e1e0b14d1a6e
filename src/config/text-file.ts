import { isUtf8 } from 'node:buffer';
import { closeSync, constants, fstatSync, openSync, readFileSync, statSync } from 'node:fs';
import { CordonError, codeOf, messageOf } from '../base/errors.ts';
import { readUpTo } from '../base/host/folders.ts';
import { decode, type Encoding, encode, encodingOf, UTF8 } from '../base/text/encoding.ts';

export const MAX_FILE_BYTES = 1024 * 1024;

/** How a file was saved. `notUtf8` holds its bytes if some stand for no character: the text has U+FFFD for those. */
export type TextFormat = { encoding: Encoding; lineEnd: string; notUtf8?: Buffer | undefined };

/** `text` has no BOM, and its lines end in `\n`. */
export type ConfigText = { path: string; text: string; format: TextFormat };

export const PLAIN_FORMAT: TextFormat = { encoding: UTF8, lineEnd: '\n' };

/** A pipe is read only when allowed, for `--config <(…)`: a repository could otherwise hang Cordon with a link. */
type ReadOptions = { allowPipe?: boolean };

function readCapped(path: string, { allowPipe = false }: ReadOptions): Buffer {
  const descriptor = openSync(path, constants.O_RDONLY | (allowPipe ? 0 : constants.O_NONBLOCK));
  try {
    const stats = fstatSync(descriptor);
    if (stats.isDirectory()) throw new CordonError('CONFIG', `${path} is a folder. Name a file.`);
    if (!stats.isFile() && !allowPipe) throw new CordonError('CONFIG', `${path} is not a regular file. Replace it.`);
    const bytes = readUpTo(descriptor, MAX_FILE_BYTES + 1);
    if (bytes.length <= MAX_FILE_BYTES) return bytes;
    throw new CordonError('CONFIG', `${path} is over the limit of 1 MiB. Check that it is the right file.`);
  } finally {
    closeSync(descriptor);
  }
}

/** Undefined when there is no such file. One that cannot be read is an error, never an empty config. */
function readBytes(path: string, options: ReadOptions = {}): Buffer | undefined {
  try {
    return readCapped(path, options);
  } catch (cause) {
    if (cause instanceof CordonError) throw cause;
    const code = codeOf(cause);
    if (code === 'ENOENT' || code === 'ENOTDIR') return undefined;
    const why = code === 'EACCES' ? 'permission denied. Check its owner and mode' : messageOf(cause);
    throw new CordonError('CONFIG', `Cannot read ${path}: ${why}.`, { cause });
  }
}

export function readTextFile(path: string, options: ReadOptions = {}): ConfigText | undefined {
  const bytes = readBytes(path, options);
  if (!bytes) return undefined;
  const [encoding, decoded] = [encodingOf(bytes), decode(bytes)];
  if (decoded.includes('\0')) throw new CordonError('CONFIG', `${path} is not a text file. Save it as UTF-8.`);
  const notUtf8 = encoding.name === 'utf-8' && !isUtf8(bytes) ? bytes : undefined;
  return {
    path,
    text: decoded.replace(/^\ufeff+/, '').replace(/\r\n?/g, '\n'),
    format: { encoding, notUtf8, lineEnd: /\r\n?|\n/.exec(decoded)?.[0] ?? '\n' },
  };
}

/** Empty for what is missing or is no regular file. */
export const fileBytes = (path: string): Uint8Array =>
  statSync(path, { throwIfNoEntry: false })?.isFile() ? readFileSync(path) : new Uint8Array();

/** A comment, or what stands before it on its line. */
const PIECE = /#?[^#\r\n]+/g;

/** The bytes to save for a file's new text. Each piece that could not be decoded gets its old bytes back. */
export function encodeText(text: string, { path, format }: ConfigText): Buffer {
  const { encoding, lineEnd, notUtf8 } = format;
  const saved = text.replaceAll('\n', lineEnd);
  if (!notUtf8) return Buffer.concat([encoding.mark, encode(saved, encoding)]);
  // In these strings, each character stands for one byte.
  const oldPieces = new Map<string, string[]>();
  for (const piece of notUtf8.toString('latin1', encoding.mark.length).match(PIECE) ?? []) {
    const shown = decode(Buffer.from(piece, 'latin1'));
    oldPieces.set(shown, [...new Set(oldPieces.get(shown)).add(piece)].slice(0, 2));
  }
  const restored = saved.replace(PIECE, (piece) => {
    if (!/\P{ASCII}/u.test(piece)) return piece;
    const [old, other] = oldPieces.get(piece) ?? [];
    if (old && !other) return old;
    throw new CordonError('CONFIG', `${path} is not UTF-8, and this change would garble it. Save it as UTF-8.`);
  });
  return Buffer.concat([encoding.mark, Buffer.from(restored, 'latin1')]);
}

export function readOrEmpty(path: string): ConfigText {
  return readTextFile(path) ?? { path, text: '', format: PLAIN_FORMAT };
}
