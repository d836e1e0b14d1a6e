// Stores audit events as a hash chain. Each event's hash covers its own columns and the hash of the event before it, so
// verify.ts can tell when one was changed or removed. Pruning removes the oldest events and adds one that records where
// the chain now starts.
import { hostname, userInfo } from 'node:os';
import { sha256 } from '../base/sha256.ts';
import type { Store } from '../base/store/store.ts';
import type { Intent, Origin } from './types.ts';

const MIGRATIONS = [
  `CREATE TABLE audit_events (
     seq INTEGER PRIMARY KEY,
     kind TEXT NOT NULL,
     entry INTEGER,
     time INTEGER NOT NULL,
     backend TEXT,
     session TEXT,
     blocked INTEGER NOT NULL,
     ran INTEGER NOT NULL,
     unenforced INTEGER NOT NULL,
     untraced INTEGER NOT NULL,
     total_entries INTEGER NOT NULL,
     total_ran INTEGER NOT NULL,
     total_unenforced INTEGER NOT NULL,
     total_untraced INTEGER NOT NULL,
     hash TEXT NOT NULL,
     body TEXT NOT NULL
   ) STRICT;
   CREATE UNIQUE INDEX audit_by_entry ON audit_events (entry, kind);
   CREATE INDEX audit_by_time ON audit_events (time) WHERE kind = 'intent';
   CREATE INDEX audit_by_session ON audit_events (session) WHERE session IS NOT NULL;
   CREATE INDEX audit_blocked ON audit_events (entry) WHERE blocked = 1;`,
];

/** Counts since the store began. With them a report's footer needs two rows, however long the record is. */
type Totals = { total_entries: number; total_ran: number; total_unenforced: number; total_untraced: number };

/** What the next event builds on. */
export type ChainHead = Totals & { seq: number; hash: string };

export type AuditEvent = ChainHead & {
  kind: 'intent' | 'outcome' | 'prune';
  entry: number | null;
  time: number;
  backend: string | null;
  session: string | null;
  blocked: number;
  ran: number;
  unenforced: number;
  untraced: number;
  body: string;
};

type Actor = { user: string; machine: string };
export type IntentBody = Omit<Intent, 'backend' | 'session'> & Actor & { origin?: Origin };

/** `through` is the last event removed, which the rest of the chain hangs from. */
export type PruneBody = Actor & { before: string; through: ChainHead; brokenBefore: boolean };

export type LastPrune = PruneBody & { time: number };

type NewEvent = Pick<AuditEvent, 'kind' | 'body'> & Partial<Omit<AuditEvent, keyof ChainHead | 'time'>>;

/** Every column but the hash itself, in the order in which they are hashed. */
const HASHED = [
  'seq',
  'kind',
  'entry',
  'time',
  'backend',
  'session',
  'blocked',
  'ran',
  'unenforced',
  'untraced',
  'total_entries',
  'total_ran',
  'total_unenforced',
  'total_untraced',
  'body',
] as const;

export const LINK_COLUMNS = 'seq, hash, total_entries, total_ran, total_unenforced, total_untraced';

export function hashOf(previousHash: string, event: AuditEvent): string {
  const hashed = JSON.stringify([previousHash, ...HASHED.map((column) => event[column])]);
  return sha256(hashed);
}

export function currentActor(): Actor {
  try {
    return { user: userInfo().username, machine: hostname() };
  } catch {
    // Containers often run under an id that has no name.
    return { user: `uid ${process.getuid?.()}`, machine: hostname() };
  }
}

type Chain = {
  /** What the first event of a store builds on. */
  origin: ChainHead;
  head(): ChainHead;
  /** Call it inside an immediate transaction. An intent is given the next entry id. */
  append(event: NewEvent): AuditEvent;
};

export function openChain(store: Store): Chain {
  store.migrate('audit', MIGRATIONS);
  const selectHead = store.db.prepare<[], ChainHead>(
    `SELECT ${LINK_COLUMNS} FROM audit_events ORDER BY seq DESC LIMIT 1`,
  );
  const insert = store.db.prepare(
    `INSERT INTO audit_events (hash, ${HASHED}) VALUES (?${', ?'.repeat(HASHED.length)})`,
  );
  const origin = { seq: 0, hash: store.id, total_entries: 0, total_ran: 0, total_unenforced: 0, total_untraced: 0 };
  const head = (): ChainHead => selectHead.get() ?? origin;

  function append(added: NewEvent): AuditEvent {
    const previous = head();
    const { kind, body, backend = null, session = null, blocked = 0, ran = 0, unenforced = 0, untraced = 0 } = added;
    const entries = previous.total_entries + Number(kind === 'intent');
    const event: AuditEvent = {
      seq: previous.seq + 1,
      kind,
      entry: kind === 'intent' ? entries : (added.entry ?? null),
      time: Date.now(),
      backend: asStored(backend),
      session: asStored(session),
      blocked,
      ran,
      unenforced,
      untraced,
      total_entries: entries,
      total_ran: previous.total_ran + ran,
      total_unenforced: previous.total_unenforced + unenforced,
      total_untraced: previous.total_untraced + untraced,
      body,
      hash: '',
    };
    event.hash = hashOf(previous.hash, event);
    insert.run(event.hash, ...HASHED.map((column) => event[column]));
    return event;
  }

  return { origin, head, append };
}

/** Half a surrogate pair would come back changed, and break the hash. */
function asStored(text: string | null): string | null {
  return text?.replace(/\p{Surrogate}/gu, '\ufffd') ?? null;
}

/** The newest prune outlives every other, since only a later one could remove it. */
export function lastPrune({ db }: Store): LastPrune | undefined {
  const event = db
    .prepare<[], AuditEvent>(
      `SELECT time, body FROM audit_events INDEXED BY audit_by_entry
       WHERE entry IS NULL AND kind = 'prune'
         AND CASE WHEN json_valid(body) THEN json_type(body, '$.through.seq') END = 'integer'
       ORDER BY seq DESC LIMIT 1`,
    )
    .get();
  return event && { ...JSON.parse(event.body), time: event.time };
}
