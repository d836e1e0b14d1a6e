import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import { clip } from '../../base/text/clip.ts';
import { plainText } from '../tools/edit/plain-text.ts';

const MAX_FILE_BYTES = 1024 * 1024;
const MAX_SOUL_CHARS = 20_000;

/** A file of notes as any editor saves it, with `\n` line ends. Empty when there is none. */
export function readNotes(path: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > MAX_FILE_BYTES) throw new Error('it is over 1 MiB');
    const text = plainText(readFileSync(path));
    if (text === undefined) throw new Error('it is not text');
    return text.trim();
  } catch (cause) {
    if (codeOf(cause) === 'ENOENT' || codeOf(cause) === 'ENOTDIR') return '';
    throw new CordonError('CONFIG', `Cannot read ${path}: ${messageOf(cause)}. Mend it, or move it away.`, { cause });
  }
}

export function soulSection(home: string): string {
  const soul = readNotes(join(home, 'SOUL.md'));
  return soul && `# Who you are, as the user wrote it\n${clip(soul, MAX_SOUL_CHARS)}`;
}
