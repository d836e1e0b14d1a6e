import type { Settings } from '../../config/settings.ts';
import { fitting } from './entries.ts';
import type { MemoryEntry, MemoryTarget } from './types.ts';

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
