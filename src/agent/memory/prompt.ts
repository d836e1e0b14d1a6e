import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import { clipMiddle } from '../../base/text/clip.ts';
import type { Settings } from '../../config/settings.ts';
import { plainText } from '../tools/edit/plain-text.ts';
import { fitting, type MemoryEntry, type MemoryTarget } from './entries.ts';

const HEADINGS = { memory: '# Your notes from earlier conversations', user: '# What you know of the user' };

/** The targets that are switched on, each with its room in the prompt. */
export function limitsOf(settings: Settings['memory']): Map<MemoryTarget, number> {
  const limits = new Map<MemoryTarget, number>();
  if (settings.memoryEnabled) limits.set('memory', settings.memoryCharLimit);
  if (settings.userProfileEnabled) limits.set('user', settings.userCharLimit);
  return limits;
}

/** No id and no time, so that the text changes only when the entries do. */
export function memorySections(entries: readonly MemoryEntry[], limits: Map<MemoryTarget, number>): string[] {
  return [...limits].flatMap(([target, limit]) => {
    const all = entries.filter((entry) => entry.target === target);
    if (all.length === 0) return [];
    const shown = fitting(all, limit);
    const left = all.length - shown.length;
    return [
      HEADINGS[target],
      'These may be out of date. What the user says now comes first.',
      // Indented, so that no line of an entry can pass for a heading.
      ...shown.map(({ content }) => `- ${content.replaceAll('\n', '\n  ')}`),
      ...(left > 0 ? [`${left} more did not fit here. The memory tool's search finds them.`] : []),
    ].join('\n');
  });
}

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
    throw new CordonError('CONFIG', `Cannot read ${path}: ${messageOf(cause)}. Fix it, or move it away.`, { cause });
  }
}

export function soulSection(home: string): string {
  const soul = readNotes(join(home, 'SOUL.md'));
  return soul && `# Who you are, as the user wrote it\n${clipMiddle(soul, MAX_SOUL_CHARS)}`;
}
