import { CordonError, orUndefined } from '../../base/errors.ts';
import { guarded } from '../../base/store/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { clipLine } from '../../base/text/clip.ts';
import type { ToolCall } from '../../model/types.ts';
import { countPhrases, phrasesOf, searchTokensOf } from './search-tokens.ts';

// The words come ready folded and spaced, so the tokenizer has only to split them. The text is not stored again.
const MIGRATIONS = [
  `CREATE VIRTUAL TABLE message_words USING fts5 (words, content = '', contentless_delete = 1, tokenize = 'ascii');
   CREATE TABLE message_words_progress (last_message INTEGER NOT NULL) STRICT;
   INSERT INTO message_words_progress VALUES (0);`,
];

type Search = {
  query: string;
  limit: number;
  oldestFirst?: boolean;
  workspace?: string;
  roles?: readonly string[];
  /** ISO times. */
  after?: string;
  before?: string;
  conversation?: string;
  exceptConversation?: string;
};

type PastMessage = { id: number; role: string; time: string; text: string };
export type SearchHit = {
  conversationId: string;
  title: string;
  workspace: string;
  messageId: number;
  role: string;
  time: string;
  lines: string[];
};

type Row = TranscriptRow & Pick<SearchHit, 'title' | 'workspace' | 'time'> & { conversation: string };

const MAX_QUERY_CHARS = 1000;
/** Messages in one transaction, so that other writers get their turn during a long catching up. */
const BATCH = 500;
const COLUMNS = 'm.id, m.role, m.content, m.tool_calls, m.tool_call_id, m.time, m.conversation, c.title, c.workspace';
const FILTERS = `(@workspace IS NULL OR c.workspace = @workspace) AND (@conversation IS NULL OR c.id = @conversation)
  AND c.id IS NOT @exceptConversation AND (@after IS NULL OR m.time >= @after) AND (@before IS NULL OR m.time < @before)
  AND (@roles IS NULL OR m.role IN (SELECT value FROM json_each(@roles)))`;
const UNFILTERED = { workspace: null, conversation: null, exceptConversation: null, after: null, before: null };

/** Every stored conversation, with its full-text index. The conversations' tables must be there already. */
export class Archive {
  readonly #store: Store;

  constructor(store: Store) {
    store.migrate('search', MIGRATIONS);
    this.#store = store;
  }

  /** Indexes the messages that are new, whoever wrote them. */
  catchUp(): void {
    const { db } = this.#store;
    guarded(this.#store, () => {
      const unindexed = 'FROM messages WHERE id > (SELECT last_message FROM message_words_progress)';
      const isBehind = db.prepare(`SELECT 1 ${unindexed} LIMIT 1`);
      const indexSome = db.transaction(() => {
        const rows = db.prepare<[], Row>(`SELECT * ${unindexed} ORDER BY id LIMIT ${BATCH}`).all();
        const insert = db.prepare('INSERT INTO message_words (rowid, words) VALUES (?, ?)');
        for (const row of rows) insert.run(row.id, searchTokensOf(this.#textOf(row)).join(' '));
        if (rows.length > 0) db.prepare('UPDATE message_words_progress SET last_message = ?').run(rows.at(-1)?.id);
      });
      while (isBehind.get()) indexSome.immediate();
    });
  }

  /** Messages that have every word of the query. A word that none has is taken for the start of a word. */
  search(search: Search): SearchHit[] {
    const query = search.query.trim();
    if (!query) throw new CordonError('INVALID_ARGUMENT', 'The query is empty. Give some words to look for.');
    if (query.length > MAX_QUERY_CHARS) {
      throw new CordonError('INVALID_ARGUMENT', `The query is over ${MAX_QUERY_CHARS} characters. Give a few words.`);
    }
    this.catchUp();
    const phrases = phrasesOf(query);
    return guarded(this.#store, () => {
      if (phrases.length === 0) return this.#find(search, undefined, (text) => Number(text.includes(query)));
      const find = (wanted: string[], starts: string[], limit: number): SearchHit[] => {
        const match = wanted.map((phrase) => `"${phrase}"${starts.includes(phrase) ? '*' : ''}`).join(' ');
        return this.#find({ ...search, limit }, match, (text) => countPhrases(text, wanted, starts));
      };
      const whole = find(phrases, [], search.limit);
      if (whole.length > 0) return whole;
      // Never all of them: to expand a common word, the index reads every message that has it.
      const absent = phrases.filter((phrase) => find([phrase], [], 1).length === 0);
      return absent.length > 0 ? find(phrases, absent, search.limit) : [];
    });
  }

  /** Up to `window` messages on each side of one, or the last of the conversation. */
  read(conversation: string, around: number | undefined, window: number): PastMessage[] {
    const side = (where: string, limit: number): Row[] =>
      this.#store.db
        .prepare<[string, number], Row>(`SELECT * FROM messages WHERE conversation = ? AND ${where} LIMIT ${limit}`)
        .all(conversation, around ?? Number.MAX_SAFE_INTEGER);
    return guarded(this.#store, () =>
      [
        ...side('id <= ? ORDER BY id DESC', (around === undefined ? 2 * window : window) + 1).reverse(),
        ...side('id > ? ORDER BY id', window),
      ].map((row) => ({ id: row.id, role: row.role, time: row.time, text: this.#textOf(row) })),
    );
  }

  lastRequestIn(conversation: string): number | null {
    const sql = "SELECT max(id) FROM messages WHERE conversation = ? AND role = 'user'";
    return guarded(this.#store, () => this.#store.db.prepare<[string], number>(sql).pluck().get(conversation) ?? null);
  }

  /**
   * In order of time, which the index gives as it is read. Ranking would have to visit every message that has any of
   * the words, and so would slow down as the store grows. With no `match`, every message is read.
   */
  #find(
    { query: _, limit, oldestFirst, roles, ...filters }: Search,
    match: string | undefined,
    scoreOf: (text: string) => number,
  ): SearchHit[] {
    const source = match ? 'message_words(@match) w CROSS JOIN messages m ON m.id = w.rowid' : 'messages m';
    const select = this.#store.db.prepare<object, Row>(
      `SELECT ${COLUMNS} FROM ${source} CROSS JOIN conversations c ON c.id = m.conversation
       WHERE ${FILTERS} ORDER BY ${match ? 'w.rowid' : 'm.id'} ${oldestFirst ? 'ASC' : 'DESC'}`,
    );
    const hits: SearchHit[] = [];
    for (const row of select.iterate({
      ...UNFILTERED,
      ...filters,
      match,
      roles: roles ? JSON.stringify(roles) : null,
    })) {
      const { conversation: conversationId, title, workspace, id: messageId, role, time } = row;
      const lines = matchingLines(this.#textOf(row), scoreOf);
      if (match || lines.length > 0) hits.push({ conversationId, title, workspace, messageId, role, time, lines });
      if (hits.length >= limit) break;
    }
    return hits;
  }

  #textOf(row: Row): string {
    if (row.role !== 'tool') return textOf(row);
    const calls = this.#store.db
      .prepare<[string, number], string | null>(
        "SELECT tool_calls FROM messages WHERE conversation = ? AND id < ? AND role = 'assistant' ORDER BY id DESC LIMIT 1",
      )
      .pluck()
      .get(row.conversation, row.id);
    return callsOf(calls ?? null).some((call) => call.id === row.tool_call_id && isRecalling(call)) ? '' : textOf(row);
  }
}

const MAX_LINES = 3;
const WIDTH = 200;

/** The part of a long line around its best match. The pieces overlap, so that a phrase is whole in one of them. */
function excerpt(line: string, scoreOf: (text: string) => number): string {
  if (line.length <= WIDTH) return line;
  let best = { start: 0, score: 0 };
  for (let start = 0; start < line.length; start += WIDTH / 2) {
    const score = scoreOf(line.slice(start, start + WIDTH));
    if (score > best.score) best = { start, score };
  }
  const rest = line.slice(best.start).replace(/^[\udc00-\udfff]/, '');
  return (best.start > 0 ? '...' : '') + clipLine(rest, WIDTH);
}

/** The few lines that score highest, in their order. */
function matchingLines(text: string, scoreOf: (text: string) => number): string[] {
  return text
    .split(/\r\n?|\n/)
    .map((line, at) => ({ line, at, score: scoreOf(line) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .slice(0, MAX_LINES)
    .sort((a, b) => a.at - b.at)
    .map(({ line }) => excerpt(line.trim(), scoreOf));
}

/** A row of `messages`, as src/agent/conversations stores it. */
type TranscriptRow = {
  id: number;
  role: string;
  content: string;
  tool_calls: string | null;
  tool_call_id: string | null;
};

/** Their text is a copy of what is kept elsewhere. Through it, a replaced memory would come back. */
const RECALLING = new Set(['memory', 'session_search']);
const MAX_DEPTH = 20;

const callsOf = (json: string | null): ToolCall[] => JSON.parse(json ?? '[]');

const isRecalling = ({ name }: ToolCall): boolean => RECALLING.has(name);

function stringsIn(value: unknown, depth = 0): string[] {
  if (typeof value === 'string') return value ? [value] : [];
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return [];
  return Object.values(value).flatMap((part) => stringsIn(part, depth + 1));
}

/** Without JSON's escapes, in which the `n` of a line break would join the next word. */
function plain(json: string): string {
  return orUndefined(() => stringsIn(JSON.parse(json)).join('\n')) || json;
}

/** What is searched and shown of a message. */
function textOf({ role, content, tool_calls }: TranscriptRow): string {
  if (role === 'tool') return plain(content);
  const calls = callsOf(tool_calls).map((call) =>
    isRecalling(call) ? call.name : `${call.name}: ${plain(call.arguments)}`,
  );
  return [content, ...calls].filter(Boolean).join('\n');
}
