import { CordonError } from '../../base/errors.ts';
import { countPhrases, phrasesOf } from './search-tokens.ts';

/** `user` is what is known of the person; `memory` is all else. */
export type MemoryTarget = 'memory' | 'user';

export type MemoryEntry = {
  id: string;
  target: MemoryTarget;
  /** The workspace that it belongs to, or null for the whole profile. */
  project: string | null;
  content: string;
  time: string;
  /** Who wrote it and, for the agent, the message of the user's that it was working on. */
  source: { by: 'agent' | 'user' | 'import'; conversationId: string | null; messageId: number | null };
};

export type NewMemory = Omit<MemoryEntry, 'id' | 'time'>;

export type MemoryChange =
  | { action: 'add'; entry: NewMemory }
  | { action: 'replace'; id: string; entry: NewMemory }
  | { action: 'remove'; id: string };

/** Where memories are kept. Secrets and duplicates are dealt with before it is called. */
export type MemoryProvider = {
  /** The current entries of the profile and of this project, oldest first. */
  recall(project: string): Promise<MemoryEntry[]>;
  /** Of those, the ones that answer a query, best first. Without it, Cordon matches the query's words. */
  search?(project: string, query: string): Promise<MemoryEntry[]>;
  /** All or none. It rejects if an entry to replace or remove is no longer current. */
  apply(changes: readonly MemoryChange[]): Promise<void>;
};

const MAX_ENTRY_CHARS = 10_000;
/** A model reads these, and the person who checks the list does not see them. */
const HIDDEN = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/u;

/** The text as it is stored. It throws on what must not be remembered. */
export function checkedContent(given: string, redact: (text: string) => string): string {
  const content = given
    .split(/\r\n?|\n/)
    .map((line) => line.trimEnd())
    .join('\n')
    .trim();
  const refuse = (why: string): CordonError => new CordonError('INVALID_ARGUMENT', `Not remembered: ${why}`);
  if (!content) throw refuse('the text is empty.');
  if (content.length > MAX_ENTRY_CHARS) {
    throw refuse(`it is over ${MAX_ENTRY_CHARS} characters. Split it into single facts, or make it a skill.`);
  }
  if (HIDDEN.test(content)) throw refuse('it has control or invisible characters. Take them out.');
  if (redact(content) !== content) throw refuse('it holds a secret. Note where the secret is kept, not its value.');
  return content;
}

export function isSameEntry(a: Omit<NewMemory, 'source'>, b: Omit<NewMemory, 'source'>): boolean {
  return a.target === b.target && a.project === b.project && a.content.normalize() === b.content.normalize();
}

export const scopeOf = ({ project }: Pick<MemoryEntry, 'project'>): string =>
  project === null ? 'profile' : 'project';

/** The newest entries that fit, oldest first. One that is too long does not keep older ones out. */
export function fitting(entries: readonly MemoryEntry[], limit: number): MemoryEntry[] {
  let room = limit;
  const fits = ({ content }: MemoryEntry): boolean => {
    if (content.length > room) return false;
    room -= content.length;
    return true;
  };
  return entries.toReversed().filter(fits).reverse();
}

/** Those with the most of the query's words first, and then the newest. */
export async function searchMemory(provider: MemoryProvider, project: string, query: string): Promise<MemoryEntry[]> {
  if (provider.search) return provider.search(project, query);
  const phrases = phrasesOf(query);
  const scoreOf = (content: string): number =>
    phrases.length > 0 ? countPhrases(content, phrases, phrases) : Number(content.includes(query.trim()));
  return (await provider.recall(project))
    .toReversed()
    .map((entry) => ({ entry, score: scoreOf(entry.content) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .map(({ entry }) => entry);
}
