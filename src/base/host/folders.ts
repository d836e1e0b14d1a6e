import { mkdirSync, readSync, statSync } from 'node:fs';
import { CordonError, messageOf, orUndefined } from '../errors.ts';

export const statOf = (path: string) => orUndefined(() => statSync(path, { throwIfNoEntry: false }));

/** What a path on the host leads to, for a mount: all that is not a folder is a file. Undefined if it cannot be reached. */
export function kindOf(path: string): 'folder' | 'file' | undefined {
  const stats = statOf(path);
  return stats && (stats.isDirectory() ? 'folder' : 'file');
}

export function makePrivateFolder(path: string): void {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (cause) {
    const fix = 'Make room there, or set CORDON_HOME to a writable folder.';
    throw new CordonError('IO', `Cannot make the sandbox's folder ${path}: ${messageOf(cause)}. ${fix}`, { cause });
  }
}

/** Reads an open file to its end, or to `limit` bytes. */
export function readUpTo(descriptor: number, limit: number): Buffer {
  const buffer = Buffer.allocUnsafe(limit);
  let length = 0;
  for (let count = -1; count !== 0 && length < limit; length += count) {
    count = readSync(descriptor, buffer, length, limit - length, null);
  }
  return buffer.subarray(0, length);
}
