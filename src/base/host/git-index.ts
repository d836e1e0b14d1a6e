import { lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Past this, git is the quicker reader. */
const MAX_INDEX_BYTES = 8 * 1024 * 1024;
/** Versions 2 and 3 spell out each path. Version 4 shares prefixes. */
const PLAIN_HEADERS = ['DIRC\0\0\0\x02', 'DIRC\0\0\0\x03'];
/** The extensions of a split and of a sparse index, which keep entries elsewhere. */
const PARTIAL = ['link', 'sdir'];

/**
 * False only if the index surely has no entry at or under these paths. That is the usual answer for a `.env`, and
 * finding it here spares a tenth of a sandbox's start.
 */
export function indexMayName(repository: string, names: string[]): boolean {
  const file = join(repository, '.git/index');
  try {
    if (!lstatSync(join(repository, '.git')).isDirectory()) return true;
    const stats = lstatSync(file, { throwIfNoEntry: false });
    if (!stats) return false;
    if (!stats.isFile() || stats.size > MAX_INDEX_BYTES) return true;
    const index = readFileSync(file);
    if (!PLAIN_HEADERS.includes(index.toString('latin1', 0, 8))) return true;
    // An extension's name is followed by its size, whose first byte is 0 below 16 MiB.
    const needles = [...PARTIAL.map((name) => `${name}\0`), ...names.flatMap((name) => [`${name}\0`, `${name}/`])];
    // On macOS, git may spell a name with accents in another way.
    return names.some((name) => /[^ -~]/.test(name)) || needles.some((needle) => index.includes(needle));
  } catch {
    return true;
  }
}
