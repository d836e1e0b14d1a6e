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
