import type { Presence } from '../../agent/schedules/types.ts';
import { atomically } from '../../base/store/transaction.ts';
import type { Runtime } from '../../runtime/index.ts';
import type { Adapter, Outgoing } from './adapter.ts';
import { splitMessage } from './split.ts';
import { migrateGateway } from './tables.ts';

/** Far longer than a platform keeps a message that was not confirmed. */
const REMEMBERED_MS = 30 * 86_400_000;

export type QueuedMessage = { id: number; user: string; text: string };
export type Reply = Omit<Outgoing, 'buttons'>;
/** As much of a reply as fits in one message. The last piece has no `restAt`. */
type Piece = QueuedMessage & Reply & { restAt: number | undefined };
type ChatState = { conversation: string | null; backend: string | null };

/** What one platform's chats keep in the store, so that a restart loses nothing. Secrets are masked on the way in. */
export class Mailbox {
  /** Called when there is something to send. */
  onPost = (): void => {};
  readonly #runtime: Runtime;
  readonly #adapter: Adapter;
  readonly #presence: Presence;

  constructor(runtime: Runtime, adapter: Adapter, presence: Presence) {
    migrateGateway(runtime.store);
    this.#runtime = runtime;
    this.#adapter = adapter;
    this.#presence = presence;
  }

  atomically<Result>(work: () => Result): Result {
    return atomically(this.#runtime.store, work);
  }

  /** Takes or renews the right to serve the platform, which one gateway has at a time. */
  hold(): boolean {
    const { owner, now, isGone } = this.#presence;
    const isFree = (): boolean => {
      const [held] = this.#all<{ owner: string; seen_at: number }>(
        'SELECT * FROM gateway_leases WHERE platform = @platform',
      );
      return !held || held.owner === owner || isGone(held.owner, held.seen_at);
    };
    const take = () => this.#run('REPLACE INTO gateway_leases VALUES (@platform, @owner, @now)', { owner, now: now() });
    return isFree() && this.atomically(() => isFree() && take() > 0);
  }

  release(): void {
    this.#run('DELETE FROM gateway_leases WHERE platform = @platform AND owner = @owner', {
      owner: this.#presence.owner,
    });
  }

  /** Undefined for a message that has been here before. */
  accept(key: string, user: string, text: string): QueuedMessage | undefined {
    const now = this.#presence.now();
    this.#run("DELETE FROM gateway_inbox WHERE state = 'done' AND received_at < @old", { old: now - REMEMBERED_MS });
    const [added] = this.#all<{ id: number }>(
      `INSERT INTO gateway_inbox VALUES (NULL, @platform, @key, @user, @text, 'waiting', @now)
       ON CONFLICT DO NOTHING RETURNING id`,
      { key, user, text: this.#runtime.redact(text), now },
    );
    return added && { id: added.id, user, text };
  }

  messages(state: 'waiting' | 'running'): QueuedMessage[] {
    return this.#all(
      'SELECT id, user, text FROM gateway_inbox WHERE platform = @platform AND state = @state ORDER BY id',
      {
        state,
      },
    );
  }

  /** True once for each message, whoever asks. */
  begin({ id }: QueuedMessage): boolean {
    return this.#run("UPDATE gateway_inbox SET state = 'running' WHERE id = @id AND state = 'waiting'", { id }) > 0;
  }

  /** A message is never done without its reply being queued. */
  finish({ id, user }: QueuedMessage, reply: Reply): void {
    this.atomically(() => {
      this.#run("UPDATE gateway_inbox SET state = 'done', text = '' WHERE id = @id", { id });
      this.post(user, reply);
    });
  }

  post(user: string, { text, fixedWidth }: Reply): void {
    if (!text.trim()) return;
    const row = { user, text: this.#runtime.redact(text), fixedWidth: Number(fixedWidth) };
    this.#run('INSERT INTO gateway_outbox VALUES (NULL, @platform, @user, @text, @fixedWidth, 0)', row);
    this.onPost();
  }

  nextToSend(): Piece | undefined {
    const [row] = this.#all<QueuedMessage & { fixed_width: number; sent: number }>(
      'SELECT * FROM gateway_outbox WHERE platform = @platform ORDER BY id LIMIT 1',
    );
    if (!row) return undefined;
    const [text = '', another] = splitMessage(row.text.slice(row.sent), this.#adapter.maxChars);
    const restAt = another === undefined ? undefined : row.text.indexOf(text, row.sent) + text.length;
    return { id: row.id, user: row.user, text, fixedWidth: row.fixed_width === 1, restAt };
  }

  sent({ id, restAt }: Piece): void {
    if (restAt === undefined) this.#run('DELETE FROM gateway_outbox WHERE id = @id', { id });
    else this.#run('UPDATE gateway_outbox SET sent = @restAt WHERE id = @id', { id, restAt });
  }

  chatOf(user: string): ChatState {
    const [state] = this.#all<ChatState>(
      'SELECT conversation, backend FROM gateway_chats WHERE platform = @platform AND user = @user',
      { user },
    );
    return state ?? { conversation: null, backend: null };
  }

  saveChat(user: string, state: ChatState): void {
    this.#run('REPLACE INTO gateway_chats VALUES (@platform, @user, @conversation, @backend)', { user, ...state });
  }

  #all<Row>(sql: string, values: object = {}): Row[] {
    return this.#runtime.store.db.prepare<object, Row>(sql).all({ ...values, platform: this.#adapter.name });
  }

  #run(sql: string, values: object): number {
    return this.#runtime.store.db.prepare(sql).run({ ...values, platform: this.#adapter.name }).changes;
  }
}
