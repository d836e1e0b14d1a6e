import { isUtf8 } from 'node:buffer';
import { closeSync, constants, fstatSync, openSync, readFileSync, readSync, statSync } from 'node:fs';
import { CordonError, codeOf, messageOf } from '../base/errors.ts';

export const MAX_FILE_BYTES = 1024 * 1024;

/** How a file was saved. `latin1` stands for any one-byte encoding: its bytes survive, but their meaning is unknown. */
export type TextFormat = { encoding: 'utf8' | 'utf16le' | 'utf16be' | 'latin1'; bom: boolean; lineEnd: string };

/** `text` has no BOM, and its lines end in `\n`. */
export type ConfigText = { path: string; text: string; format: TextFormat };

export const PLAIN_FORMAT: TextFormat = { encoding: 'utf8', bom: false, lineEnd: '\n' };

/** A pipe is read only when allowed, for `--config <(…)`: a repository could otherwise hang Cordon with a link. */
type ReadOptions = { allowPipe?: boolean };

function readCapped(path: string, { allowPipe = false }: ReadOptions): Buffer {
  const descriptor = openSync(path, constants.O_RDONLY | (allowPipe ? 0 : constants.O_NONBLOCK));
  try {
    const stats = fstatSync(descriptor);
    if (stats.isDirectory()) throw new CordonError('CONFIG', `${path} is a folder. Name a file.`);
    if (!stats.isFile() && !allowPipe) throw new CordonError('CONFIG', `${path} is not a regular file. Replace it.`);
    const buffer = Buffer.allocUnsafe(MAX_FILE_BYTES + 1);
    let length = 0;
    while (length < buffer.length) {
      const count = readSync(descriptor, buffer, length, buffer.length - length, null);
      if (count === 0) return buffer.subarray(0, length);
      length += count;
    }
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

function encodingOf(bytes: Buffer): TextFormat['encoding'] {
  if (bytes.length >= 2 && bytes.length % 2 === 0) {
    // With no BOM, UTF-16 shows in the zero byte of the first character, which is ASCII in any real file.
    if (bytes.readUInt16LE() === 0xfeff || bytes[1] === 0) return 'utf16le';
    if (bytes.readUInt16BE() === 0xfeff || bytes[0] === 0) return 'utf16be';
  }
  return isUtf8(bytes) ? 'utf8' : 'latin1';
}

export function readTextFile(path: string, options: ReadOptions = {}): ConfigText | undefined {
  const bytes = readBytes(path, options);
  if (!bytes) return undefined;
  const encoding = encodingOf(bytes);
  const decoded = encoding === 'utf16be' ? bytes.swap16().toString('utf16le') : bytes.toString(encoding);
  if (decoded.includes('\0')) throw new CordonError('CONFIG', `${path} is not a text file. Save it as UTF-8.`);
  return {
    path,
    text: decoded.replace(/^\ufeff+/, '').replace(/\r\n?/g, '\n'),
    format: { encoding, bom: decoded.startsWith('\ufeff'), lineEnd: /\r\n?|\n/.exec(decoded)?.[0] ?? '\n' },
  };
}

/** Empty for what is missing or is no regular file. */
export const fileBytes = (path: string): Uint8Array =>
  statSync(path, { throwIfNoEntry: false })?.isFile() ? readFileSync(path) : new Uint8Array();

export function encodeText(text: string, { encoding, bom, lineEnd }: TextFormat): Buffer {
  const saved = (bom ? '\ufeff' : '') + text.replaceAll('\n', lineEnd);
  return encoding === 'utf16be' ? Buffer.from(saved, 'utf16le').swap16() : Buffer.from(saved, encoding);
}

export function readOrEmpty(path: string): ConfigText {
  return readTextFile(path) ?? { path, text: '', format: PLAIN_FORMAT };
}
