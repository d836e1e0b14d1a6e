import { setTimeout as sleep } from 'node:timers/promises';
import { guarded } from '../base/store/errors.ts';
import type { Store } from '../base/store/store.ts';
import { type ChainHead, currentActor, LINK_COLUMNS, lastPrune, openChain, type PruneBody } from './chain.ts';
import type { Forwarder } from './syslog.ts';
import { verifyAudit } from './verify.ts';

type PrunePlan = {
  entries: number;
  /** The chain does not verify, and pruning may remove the evidence. The prune's own record will say so. */
  broken: boolean;
  /** Resolves to the number of entries removed. */
  run(forwarder?: Forwarder): Promise<number>;
};

const BATCH_EVENTS = 20_000;
/** Longer than SQLite's longest sleep between tries for a lock, so that waiting commands get their turn. */
const PAUSE_MS = 120;

/** Plans to remove the start of the chain, up to the first event at or after `before`. */
export function planPrune(store: Store, before: number): PrunePlan {
  const { db } = store;
  const chain = guarded(store, () => openChain(store));
  const doomed = guarded(store, () =>
    db
      .prepare<[number], ChainHead>(
        `SELECT ${LINK_COLUMNS} FROM audit_events
         WHERE seq < ifnull((SELECT seq FROM audit_events WHERE time >= ? ORDER BY seq LIMIT 1), 1e18)
         ORDER BY seq DESC LIMIT 1`,
      )
      .get(before),
  );
  const base = (): ChainHead => lastPrune(store)?.through ?? chain.origin;
  const entries = doomed ? doomed.total_entries - guarded(store, base).total_entries : 0;
  if (!doomed || entries <= 0) return { entries: 0, broken: false, run: async () => 0 };
  const broken = !verifyAudit(store).ok;

  // Each batch is a whole prune with its own record, so the chain verifies wherever this is interrupted.
  const pruneBatch = db.transaction(() => {
    const earlier = lastPrune(store);
    const through = db
      .prepare<[number], ChainHead>(
        `SELECT * FROM (SELECT ${LINK_COLUMNS} FROM audit_events WHERE seq <= ? ORDER BY seq LIMIT ${BATCH_EVENTS})
         ORDER BY seq DESC LIMIT 1`,
      )
      .get(doomed.seq);
    if (!through) return undefined;
    const brokenBefore = broken || earlier?.brokenBefore === true;
    const body: PruneBody = { ...currentActor(), before: new Date(before).toISOString(), through, brokenBefore };
    const event = chain.append({ kind: 'prune', body: JSON.stringify(body) });
    db.prepare('DELETE FROM audit_events WHERE seq <= ?').run(through.seq);
    const removed = through.total_entries - (earlier?.through.total_entries ?? 0);
    return { event, removed, done: through.seq === doomed.seq };
  });

  async function run(forwarder?: Forwarder): Promise<number> {
    // People prune to be rid of the text, which would otherwise stay in the file's free pages.
    db.pragma('secure_delete = ON');
    let removed = 0;
    for (;;) {
      const batch = guarded(store, () => pruneBatch.immediate());
      if (batch) forwarder?.send(batch.event);
      removed += batch?.removed ?? 0;
      if (!batch || batch.done) return removed;
      await sleep(PAUSE_MS);
    }
  }

  return { entries, broken, run };
}
