// Gives entries as they are written, by any process. SQLite tells no reader of a change, so this looks at intervals.
import { setTimeout as sleep } from 'node:timers/promises';
import { guarded } from '../base/store/errors.ts';
import type { Store } from '../base/store/store.ts';
import { type AuditEvent, openChain } from './chain.ts';
import { type AuditFilter, findEntry } from './query.ts';
import type { AuditEntry } from './types.ts';

const INTERVAL_MS = 200;
const PAGE_EVENTS = 500;

/**
 * From this call until the signal. An entry comes when its outcome does, and also before if it is found without one.
 * Each time it must match the filter as it then stands.
 */
export function followAudit(store: Store, filter: AuditFilter, signal: AbortSignal): AsyncGenerator<AuditEntry> {
  let { seq } = guarded(store, () => openChain(store).head());
  const select = store.db.prepare<[number], Pick<AuditEvent, 'seq' | 'kind' | 'entry'>>(
    `SELECT seq, kind, entry FROM audit_events WHERE seq > ? ORDER BY seq LIMIT ${PAGE_EVENTS}`,
  );
  async function* follow(): AsyncGenerator<AuditEntry> {
    while (!signal.aborted) {
      const events = guarded(store, () => select.all(seq));
      for (const event of events) {
        seq = event.seq;
        const entry = event.entry === null ? undefined : findEntry(store, event.entry, filter);
        if (entry && (event.kind === 'outcome' || entry.status === 'unknown')) yield entry;
      }
      await sleep(events.length === PAGE_EVENTS ? 0 : INTERVAL_MS, undefined, { signal }).catch(() => {});
    }
  }
  return follow();
}
