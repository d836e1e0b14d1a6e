import { mkdirSync } from 'node:fs';
import { CordonError, messageOf } from '../errors.ts';

export function makePrivateFolder(path: string): void {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (cause) {
    const fix = 'Make room there, or set CORDON_HOME to a writable folder.';
    throw new CordonError('IO', `Cannot make the sandbox's folder ${path}: ${messageOf(cause)}. ${fix}`, { cause });
  }
}
