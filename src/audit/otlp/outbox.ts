// Lists the events that a collector has yet to acknowledge. Any process may send them, so one that is about to claims
// them for a while: parallel commands then send each event once, and a killed process's events go when its claim ends.
import { sha256 } from '../../base/sha256.ts';
import type { Store } from '../../base/store/store.ts';

const MIGRATIONS = [
  `CREATE TABLE audit_outbox (
     seq INTEGER NOT NULL REFERENCES audit_events ON DELETE CASCADE,
     collector TEXT NOT NULL,
     claimed_until INTEGER NOT NULL,
     PRIMARY KEY (seq, collector)
   ) STRICT, WITHOUT ROWID;`,
];

const CLAIM_MS = 30_000;

export type Outbox = ReturnType<typeof openOutbox>;

export function openOutbox(store: Store, url: string) {
  store.migrate('audit-outbox', MIGRATIONS);
  const { db } = store;
  // An address may hold a token.
  const collector = sha256(url).slice(0, 16);
  const among = 'collector = ? AND seq IN (SELECT value FROM json_each(?))';
  const insert = db.prepare('INSERT OR REPLACE INTO audit_outbox VALUES (?, ?, ?)');
  const remove = db.prepare(`DELETE FROM audit_outbox WHERE ${among}`);
  const release = db.prepare(`UPDATE audit_outbox SET claimed_until = 0 WHERE ${among}`);
  const oldest = db.prepare<[string], number | null>('SELECT min(seq) FROM audit_outbox WHERE collector = ?').pluck();
  const claim = db
    .prepare<{ collector: string; now: number; limit: number }, number>(
      `UPDATE audit_outbox SET claimed_until = :now + ${CLAIM_MS} WHERE collector = :collector AND seq IN (
         SELECT seq FROM audit_outbox WHERE collector = :collector AND claimed_until <= :now ORDER BY seq LIMIT :limit)
       RETURNING seq`,
    )
    .pluck();
  return {
    /** The caller holds the claim. */
    add: (seq: number) => void insert.run(seq, collector, Date.now() + CLAIM_MS),
    remove: (seqs: number[]) => void remove.run(collector, JSON.stringify(seqs)),
    release: (seqs: number[]) => void release.run(collector, JSON.stringify(seqs)),
    claim: (limit: number): number[] => claim.all({ collector, now: Date.now(), limit }).sort((a, b) => a - b),
    oldest: (): number | undefined => oldest.get(collector) ?? undefined,
  };
}
