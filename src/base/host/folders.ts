import { mkdirSync, statSync } from 'node:fs';
import { CordonError, messageOf } from '../errors.ts';

/** What a path on the host leads to, for a mount: all that is not a folder is a file. Undefined if it cannot be reached. */
export function kindOf(path: string): 'folder' | 'file' | undefined {
  try {
    return statSync(path).isDirectory() ? 'folder' : 'file';
  } catch {
    return undefined;
  }
}

export function makePrivateFolder(path: string): void {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (cause) {
    const fix = 'Make room there, or set CORDON_HOME to a writable folder.';
    throw new CordonError('IO', `Cannot make the sandbox's folder ${path}: ${messageOf(cause)}. ${fix}`, { cause });
  }
}
