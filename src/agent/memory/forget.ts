import { CordonError } from '../../base/errors.ts';
import { guarded } from '../../base/store/errors.ts';
import type { Store } from '../../base/store/store.ts';
import type { MemoryEntry } from './entries.ts';

/** The results of one tool that recalls. They are copies, so whatever is forgotten may be in any of them. */
const RESULTS_OF = `role = 'tool' AND (conversation, tool_call_id) IN (
  SELECT m.conversation, call.value ->> 'id' FROM messages m, json_each(m.tool_calls) call
  WHERE m.tool_calls IS NOT NULL AND call.value ->> 'name' = ?)`;
const ERASED = JSON.stringify({ success: true, hint: 'The user has erased this result. Search again.' });

const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);

/** Erases entries and whole conversations from the store's files. The memory's and the index's tables must be there. */
export function erase(store: Store, entries: readonly MemoryEntry[], conversations: readonly string[]): void {
  const { db } = store;
  const remove = db.transaction(() => {
    for (const { id, content } of entries) {
      db.prepare('DELETE FROM memories WHERE id = ?').run(id);
      db.prepare(`UPDATE messages SET content = ? WHERE instr(content, ?) AND ${RESULTS_OF}`).run(
        ERASED,
        escaped(content),
        'memory',
      );
    }
    for (const id of conversations) {
      db.prepare('DELETE FROM message_words WHERE rowid IN (SELECT id FROM messages WHERE conversation = ?)').run(id);
      db.prepare('DELETE FROM messages WHERE conversation = ?').run(id);
      db.prepare('DELETE FROM conversations WHERE id = ?').run(id);
      db.prepare(`UPDATE messages SET content = ? WHERE instr(content, ?) AND ${RESULTS_OF}`).run(
        ERASED,
        id,
        'session_search',
      );
    }
  });
  guarded(store, () => {
    remove.immediate();
    // A deleted row's words stay in the index until it is merged, and its bytes in free space until the file is rebuilt.
    db.exec("INSERT INTO message_words (message_words) VALUES ('optimize'); VACUUM");
    if (db.pragma('wal_checkpoint(TRUNCATE)', { simple: true }) === 0) return;
    throw new CordonError(
      'CONFLICT',
      `It is deleted, but its bytes are still in ${db.name} or its log, which another process is reading. ` +
        'Let that finish, then run `cordon memory forget` with no id.',
    );
  });
}

/** The conversations that these entries came from, or that still hold their text. */
export function conversationsHolding(store: Store, entries: readonly MemoryEntry[]): string[] {
  const holding = ({ content, source }: MemoryEntry): string[] =>
    store.db
      .prepare<object, string>(
        `SELECT DISTINCT conversation FROM messages
         WHERE conversation = @source OR instr(content, @content) OR instr(content, @once)
           OR instr(tool_calls, @twice) OR instr(replay, @once)`,
      )
      .pluck()
      .all({ source: source.conversationId, content, once: escaped(content), twice: escaped(escaped(content)) });
  return guarded(store, () => [...new Set(entries.flatMap(holding))]);
}
