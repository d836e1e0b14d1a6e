import { setTimeout as sleep } from 'node:timers/promises';
import { CordonError } from '../base/errors.ts';
import { guarded } from '../base/store/errors.ts';
import type { Store } from '../base/store/store.ts';
import type { ForwardingSettings } from '../config/settings.ts';
import { type ChainHead, currentActor, LINK_COLUMNS, lastPrune, openChain, type PruneBody } from './chain.ts';
import type { Forwarding } from './forwarding.ts';
import { verifyAudit } from './verify.ts';

type PrunePlan = {
  entries: number;
  /** The chain does not verify, and pruning may remove the evidence. The prune's own record will say so. */
  broken: boolean;
  /** Resolves to the number of entries removed. */
  run(forwarding?: Forwarding): Promise<number>;
};

const BATCH_EVENTS = 20_000;
/** Longer than SQLite's longest sleep between tries for a lock, so that waiting commands get their turn. */
const PAUSE_MS = 120;

/** Where the machine's policy cares for the audit, only that policy can say how long it is kept. */
export function refusePinnedPrune({ pinned }: ForwardingSettings, before: number): void {
  if (!pinned) return;
  if (pinned.retentionMs === undefined) {
    throw new CordonError(
      'CONFIG',
      `${pinned.file} pins the audit's forwarding, so nothing may be pruned. ` +
        'Whoever runs this machine can allow it there, with `audit.retention`, such as 90d.',
    );
  }
  const latest = Date.now() - pinned.retentionMs;
  if (before <= latest) return;
  throw new CordonError(
    'CONFIG',
    `${pinned.file} keeps the audit since ${new Date(latest).toISOString()} (audit.retention). ` +
      `Use --older-than ${Math.ceil(pinned.retentionMs / 86_400_000)}d or more.`,
  );
}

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
  const pruneBatch = db.transaction((forwarding: Forwarding | undefined) => {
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
    forwarding?.enqueue(event);
    db.prepare('DELETE FROM audit_events WHERE seq <= ?').run(through.seq);
    const removed = through.total_entries - (earlier?.through.total_entries ?? 0);
    return { event, removed, done: through.seq === doomed.seq };
  });

  const throughSeq = doomed.seq;

  async function run(forwarding?: Forwarding): Promise<number> {
    const objection = forwarding && (await forwarding.objectionToPrune(throughSeq));
    if (objection)
      throw new CordonError('STORE', `Nothing was removed, since the collector must have it first. ${objection}`);
    // People prune to be rid of the text, which would otherwise stay in the file's free pages.
    db.pragma('secure_delete = ON');
    let removed = 0;
    for (;;) {
      const batch = guarded(store, () => pruneBatch.immediate(forwarding));
      if (batch) forwarding?.send(batch.event);
      removed += batch?.removed ?? 0;
      if (!batch || batch.done) return removed;
      await sleep(PAUSE_MS);
    }
  }

  return { entries, broken, run };
}
