// What OpenSSH's config, key and known_hosts files have in common: how they are read, and their patterns.

import { readFileSync } from 'node:fs';
import { CordonError, codeOf, decode, matchesWildcard, messageOf } from '../kit.ts';

/** One of OpenSSH's text files, however an editor saved it. Undefined when there is none. */
export function readText(path: string): string | undefined {
  try {
    return decode(readFileSync(path)).replace(/\r\n?/g, '\n');
  } catch (cause) {
    if (codeOf(cause) === 'ENOENT' || codeOf(cause) === 'ENOTDIR') return undefined;
    throw new CordonError('CONFIG', `Cannot read ${path}: ${messageOf(cause)}.`, { cause });
  }
}

/** OpenSSH's pattern lists: `*` and `?` are the only wildcards, and one `!` that matches overrules the rest. */
export function matchesList(patterns: readonly string[], text: string): boolean {
  const hits = patterns.filter((pattern) => matchesWildcard(pattern.replace(/^!/, ''), text));
  return hits.length > 0 && !hits.some((pattern) => pattern.startsWith('!'));
}
