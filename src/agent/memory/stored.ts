import { CordonError } from '../../base/errors.ts';
import { guarded } from '../../base/store/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { atomically } from '../../base/store/transaction.ts';
import type { MemoryChange, MemoryEntry, MemoryProvider } from './entries.ts';

const MIGRATIONS = [
  `CREATE TABLE memories (
     id INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, so that a stale id cannot erase another entry
     target TEXT NOT NULL,
     project TEXT, -- null for the whole profile
     content TEXT NOT NULL,
     time TEXT NOT NULL,
     author TEXT NOT NULL,
     conversation TEXT,
     message INTEGER,
     state TEXT NOT NULL,
     replaces INTEGER,
     first INTEGER -- the entry that its line of replacements began with, unless that is itself
   ) STRICT;
   CREATE INDEX memories_by_project ON memories (project, state);`,
];

type StoredEntry = MemoryEntry & {
  state: 'current' | 'replaced' | 'removed';
  /** The entry that it took the place of. */
  replaces: string | null;
};

type Row = Omit<StoredEntry, 'source'> & MemoryEntry['source'];

const COLUMNS = `CAST(id AS TEXT) AS id, target, project, content, time, state, CAST(replaces AS TEXT) AS replaces,
  author AS "by", conversation AS conversationId, message AS messageId`;

function entryOf({ by, conversationId, messageId, ...entry }: Row): StoredEntry {
  return { ...entry, source: { by, conversationId, messageId } };
}

/** The provider in Cordon's own store, with what `cordon memory` needs besides. */
export class StoredMemory implements MemoryProvider {
  readonly #store: Store;

  constructor(store: Store) {
    store.migrate('memory', MIGRATIONS);
    this.#store = store;
  }

  async recall(project: string): Promise<StoredEntry[]> {
    return this.#select("state = 'current' AND (project IS NULL OR project = ?)", project);
  }

  async apply(changes: readonly MemoryChange[]): Promise<void> {
    atomically(this.#store, () => {
      for (const change of changes) this.#applyOne(change);
    });
  }

  /** Of every project, and in every state. */
  all(): StoredEntry[] {
    return this.#select('1');
  }

  get(id: string): StoredEntry {
    const [entry] = this.#select('id = ?', id);
    if (entry) return entry;
    throw new CordonError('NOT_FOUND', `There is no memory "${id}". \`cordon memory --all\` shows the ids.`);
  }

  /** An entry with all that it replaced and all that replaced it, oldest first. */
  versionsOf(id: string): StoredEntry[] {
    return this.#select('ifnull(first, id) = (SELECT ifnull(first, id) FROM memories WHERE id = ?)', this.get(id).id);
  }

  #select(where: string, ...values: string[]): StoredEntry[] {
    const sql = `SELECT ${COLUMNS} FROM memories WHERE ${where} ORDER BY memories.id`;
    return guarded(this.#store, () => this.#store.db.prepare<string[], Row>(sql).all(...values)).map(entryOf);
  }

  #applyOne(change: MemoryChange): void {
    const { db } = this.#store;
    if (change.action !== 'add') {
      const retire = db.prepare("UPDATE memories SET state = ? WHERE id = ? AND state = 'current'");
      if (retire.run(change.action === 'remove' ? 'removed' : 'replaced', change.id).changes === 0) {
        throw new CordonError('CONFLICT', `Nothing was saved: memory ${change.id} is no longer current. Look again.`);
      }
    }
    if (change.action === 'remove') return;
    const { source, ...entry } = change.entry;
    db.prepare(
      `INSERT INTO memories VALUES (NULL, @target, @project, @content, @time, @by, @conversationId, @messageId,
         'current', @replaces, (SELECT ifnull(first, id) FROM memories WHERE id = @replaces))`,
    ).run({ ...entry, ...source, time: new Date().toISOString(), replaces: 'id' in change ? change.id : null });
  }
}
