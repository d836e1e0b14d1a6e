// Saves conversations in the store, one message at a time, so that they can be resumed and searched. live.ts joins a
// conversation to the runtime, sandbox and agent that are working on it.

import { randomBytes } from 'node:crypto';
import { CordonError } from '../../base/errors.ts';
import { guarded } from '../../base/store/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { atomically } from '../../base/store/transaction.ts';
import type { Message } from '../../model/types.ts';
import { fromRow, type MessageRow, type Redact, toRow } from './rows.ts';

const MIGRATIONS = [
  `CREATE TABLE conversations (
     id TEXT PRIMARY KEY,
     title TEXT NOT NULL,
     front_end TEXT NOT NULL,
     backend TEXT NOT NULL,
     workspace TEXT NOT NULL,
     started TEXT NOT NULL,
     updated TEXT NOT NULL,
     last_message INTEGER NOT NULL
   ) STRICT;
   CREATE INDEX conversations_by_recency ON conversations (last_message);
   CREATE TABLE messages (
     id INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, so that other tables can refer to it
     conversation TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
     time TEXT NOT NULL,
     role TEXT NOT NULL, -- user, assistant, tool or summary
     content TEXT NOT NULL,
     tool_calls TEXT,
     tool_call_id TEXT,
     replay TEXT,
     covers INTEGER -- a summary stands for the messages up to this id, and for every earlier summary
   ) STRICT;
   CREATE INDEX messages_by_conversation ON messages (conversation, id);`,
];

export type ConversationOrigin = { frontEnd: string; backend: string; workspace: string };
type ConversationInfo = ConversationOrigin & { id: string; title: string; started: string; updated: string };

export type Conversation = {
  id: string;
  /** Where it was begun. */
  workspace: string;
  /** As it stood when it was opened: the last summary, if there is one, and what follows it. */
  messages: readonly Message[];
  append(message: Message): void;
  /** From now on `summary` stands for all but the last `kept` messages. They all stay in the store. */
  compact(summary: string, kept: number): void;
};

type Conversations = {
  /** Nothing is stored until its first message. */
  start(origin: ConversationOrigin): Conversation;
  /** Takes an id, or a start that only one id has. */
  resume(id: string): Conversation;
  /** The most recently active first. */
  list(filter?: { workspace?: string; frontEnds?: readonly string[]; limit?: number }): ConversationInfo[];
  /** What the person typed in chats, the newest first. */
  typed(filter: { workspace: string; limit: number }): string[];
};

const INFO = 'id, title, front_end AS frontEnd, backend, workspace, started, updated';
const TITLE_CHARS = 100;

/** Drops what Cordon itself tells the model: sentences in brackets, alone or on the lines before the person's words. */
export const withoutAsides = (content: string): string => content.replace(/^(?:\[[A-Z]\w* .*\](?:\n|$))+/, '');

export function openConversations(store: Store, redact: Redact): Conversations {
  const { db } = store;
  store.migrate('conversations', MIGRATIONS);

  /** `lastId` is 0 for a conversation that is not stored yet. */
  function insert(id: string, origin: ConversationOrigin, lastId: number, row: MessageRow): number {
    const time = new Date().toISOString();
    if (lastId === 0) {
      const title = [...row.content.slice(0, 1000).trim().replace(/\s+/g, ' ')].slice(0, TITLE_CHARS).join('');
      db.prepare(
        'INSERT INTO conversations VALUES (@id, @title, @frontEnd, @backend, @workspace, @time, @time, 0)',
      ).run({ ...origin, id, title, time });
    }
    const { lastInsertRowid } = db
      .prepare(
        `INSERT INTO messages (conversation, time, role, content, tool_calls, tool_call_id, replay, covers)
         VALUES (@id, @time, @role, @content, @tool_calls, @tool_call_id, @replay, @covers)`,
      )
      .run({ ...row, id, time });
    const { changes } = db
      .prepare('UPDATE conversations SET updated = ?, last_message = ? WHERE id = ? AND last_message = ?')
      .run(time, lastInsertRowid, id, lastId);
    if (changes === 0) {
      throw new CordonError('CONFLICT', `Conversation ${id} was continued somewhere else. Resume it again to go on.`);
    }
    return Number(lastInsertRowid);
  }

  function conversationOf(id: string, origin: ConversationOrigin, rows: readonly StoredRow[]): Conversation {
    const summary = rows.findLast(({ role }) => role === 'summary');
    let covers = summary?.covers ?? 0;
    const live = rows.filter((row) => row.role !== 'summary' && row.id > covers);
    let liveIds = live.map((row) => row.id);
    let lastId = rows.at(-1)?.id ?? 0;
    const write = (row: MessageRow): void => {
      lastId = atomically(store, () => insert(id, origin, lastId, row));
    };
    return {
      id,
      workspace: origin.workspace,
      messages: [...(summary ? [summary] : []), ...live].map(fromRow),
      append(message) {
        write(toRow(message, redact));
        liveIds.push(lastId);
      },
      compact(content, kept) {
        const covered = Math.max(liveIds.length - kept, 0);
        const upTo = liveIds[covered - 1] ?? covers;
        write({ ...toRow({ role: 'user', content }, redact), role: 'summary', covers: upTo });
        covers = upTo;
        liveIds = liveIds.slice(covered);
      },
    };
  }

  function find(prefix: string): ConversationInfo {
    const [found, another] = db
      .prepare<[string], ConversationInfo>(`SELECT ${INFO} FROM conversations WHERE instr(id, ?) = 1 LIMIT 2`)
      .all(prefix);
    if (found && !another && prefix) return found;
    if (found)
      throw new CordonError('INVALID_ARGUMENT', `Several conversations start with "${prefix}". Give more of the id.`);
    throw new CordonError(
      'NOT_FOUND',
      `There is no conversation "${prefix}" in ${db.name}. Check the id and the profile.`,
    );
  }

  return {
    start: (origin) => conversationOf(randomBytes(6).toString('hex'), origin, []),
    resume: (prefix) =>
      guarded(store, () => {
        const info = find(prefix);
        const select = db.prepare<[string], StoredRow>('SELECT * FROM messages WHERE conversation = ? ORDER BY id');
        return conversationOf(info.id, info, select.all(info.id));
      }),
    list: ({ workspace = null, frontEnds, limit = -1 } = {}) =>
      guarded(store, () =>
        db
          .prepare<object, ConversationInfo>(
            `SELECT ${INFO} FROM conversations WHERE (@workspace IS NULL OR workspace = @workspace)
               AND (@frontEnds IS NULL OR front_end IN (SELECT value FROM json_each(@frontEnds)))
             ORDER BY last_message DESC LIMIT @limit`,
          )
          .all({ workspace, frontEnds: frontEnds ? JSON.stringify(frontEnds) : null, limit }),
      ),
    typed: (filter) =>
      guarded(store, () =>
        db
          .prepare<object, string>(
            `SELECT content FROM messages WHERE role = 'user' AND conversation IN (
               SELECT id FROM conversations WHERE workspace = @workspace AND front_end = 'chat'
               ORDER BY last_message DESC LIMIT @limit)
             ORDER BY id DESC LIMIT @limit`,
          )
          .pluck()
          .all(filter)
          .map(withoutAsides)
          .filter(Boolean),
      ),
  };
}

type StoredRow = MessageRow & { id: number };
