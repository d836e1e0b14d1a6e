import type { Store } from '../../base/store/store.ts';
import { atomically } from '../../base/store/transaction.ts';

const MIGRATIONS = [
  `CREATE TABLE gateway_inbox (
     id INTEGER PRIMARY KEY,
     platform TEXT NOT NULL,
     key TEXT NOT NULL,
     user TEXT NOT NULL,
     text TEXT NOT NULL, -- emptied when it is done: the row then only stops a repeat
     state TEXT NOT NULL, -- waiting, running or done
     received_at INTEGER NOT NULL,
     UNIQUE (platform, key)
   ) STRICT;
   CREATE TABLE gateway_outbox (
     id INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused: a row can be erased while it is being sent
     platform TEXT NOT NULL,
     user TEXT NOT NULL,
     text TEXT NOT NULL, -- whole, so that what is to be erased can be found in it
     fixed_width INTEGER NOT NULL,
     sent INTEGER NOT NULL DEFAULT 0 -- how much of the text has gone, in UTF-16 units
   ) STRICT;
   CREATE TABLE gateway_chats (
     platform TEXT NOT NULL,
     user TEXT NOT NULL,
     conversation TEXT,
     backend TEXT,
     PRIMARY KEY (platform, user)
   ) STRICT;
   CREATE TABLE gateway_leases (platform TEXT PRIMARY KEY, owner TEXT NOT NULL, seen_at INTEGER NOT NULL) STRICT;`,
];

const QUOTES = 'EXISTS (SELECT 1 FROM json_each(@texts) WHERE instr(text, value))';
const ERASED = {
  waiting: 'A message of yours was erased by `cordon memory forget` before it was answered.',
  reply: 'A message to you was erased by `cordon memory forget` before it was sent.',
};

export const migrateGateway = (store: Store): void => store.migrate('gateway', MIGRATIONS);

/** Erases the queued messages that hold one of these texts. Their users are told, so that none waits in vain. */
export function eraseQueued(store: Store, texts: readonly string[]): void {
  migrateGateway(store);
  const run = (sql: string) => store.db.prepare(sql).run({ ...ERASED, texts: JSON.stringify(texts) });
  const tell = 'INSERT INTO gateway_outbox (platform, user, text, fixed_width) SELECT platform, user';
  atomically(store, () => {
    // Under a new id, since a gateway may be about to mark the old one as sent.
    run(`UPDATE gateway_outbox SET text = '' WHERE ${QUOTES}`);
    run(`${tell}, @reply, 0 FROM gateway_outbox WHERE text = ''`);
    run("DELETE FROM gateway_outbox WHERE text = ''");
    run(`${tell}, @waiting, 0 FROM gateway_inbox WHERE state = 'waiting' AND ${QUOTES}`);
    run(`UPDATE gateway_inbox SET text = '[erased]', state = iif(state = 'waiting', 'done', state) WHERE ${QUOTES}`);
  });
}
