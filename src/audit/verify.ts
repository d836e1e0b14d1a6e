import { codeOf, messageOf } from '../base/errors.ts';
import { guarded } from '../base/store/errors.ts';
import type { Store } from '../base/store/store.ts';
import { type AuditEvent, type ChainHead, hashOf, type LastPrune, lastPrune, openChain } from './chain.ts';

export type ChainProblem = { kind: 'edited' | 'missing' | 'inserted' | 'damaged'; seq: number | null; message: string };

export type Verification = {
  ok: boolean;
  events: number;
  entries: number;
  /** The hash of the newest event. Kept elsewhere, it later shows a rewrite or a cut tail. */
  head: string | null;
  /** The first hundred. */
  problems: ChainProblem[];
  pruned: LastPrune | undefined;
};

const MAX_PROBLEMS = 100;

/** `expected` is a hash seen earlier, which must still be in the chain. */
export function verifyAudit(store: Store, expected?: string): Verification {
  const result: Verification = { ok: true, events: 0, entries: 0, head: null, problems: [], pruned: undefined };
  const report = (problem: ChainProblem): void => {
    result.ok = false;
    if (result.problems.length < MAX_PROBLEMS) result.problems.push(problem);
  };

  function walk(origin: ChainHead): void {
    result.pruned = lastPrune(store);
    let previous = result.pruned?.through ?? origin;
    let found = expected === undefined || expected === previous.hash;
    for (const event of store.db.prepare<[], AuditEvent>('SELECT * FROM audit_events ORDER BY seq').iterate()) {
      const problem = problemOf(previous, event);
      if (problem) report(problem);
      if (problem?.kind !== 'inserted') previous = event;
      found ||= event.hash === expected;
      result.events += 1;
      result.entries += Number(event.kind === 'intent');
      result.head = event.hash;
    }
    if (!found) {
      const causes = `cut short or rewritten${result.pruned ? ', or that event was pruned' : ''}`;
      report({ kind: 'missing', seq: null, message: `No event has the expected hash: the record was ${causes}.` });
    }
    // Queries trust the indexes, so an entry left out of one would be hidden with its hash intact.
    for (const finding of store.db.prepare<[], string>('PRAGMA integrity_check(audit_events)').pluck().all()) {
      if (finding !== 'ok') report({ kind: 'damaged', seq: null, message: `The file is damaged: ${finding}.` });
    }
  }

  guarded(store, () => {
    try {
      store.db.transaction(walk)(openChain(store).origin);
    } catch (error) {
      // SQLITE_ERROR is a table, a column or an index that is gone.
      if (!/^SQLITE_(CORRUPT|ERROR)/.test(codeOf(error) ?? '')) throw error;
      report({ kind: 'damaged', seq: null, message: `The file is damaged: ${messageOf(error)}.` });
    }
  });
  return result;
}

function problemOf(previous: ChainHead, event: AuditEvent): ChainProblem | undefined {
  const { seq } = event;
  const next = previous.seq + 1;
  const name = `Event ${seq} (${event.entry === null ? event.kind : `the ${event.kind} of entry ${event.entry}`})`;
  if (seq < next) return { kind: 'inserted', seq, message: `${name} was put before the start of the chain.` };
  if (seq > next) {
    const gone = seq === next + 1 ? `Event ${next} is` : `Events ${next} to ${seq - 1} are`;
    return { kind: 'missing', seq: next, message: `${gone} missing. ${name} cannot be checked.` };
  }
  if (event.hash === hashOf(previous.hash, event)) return undefined;
  return { kind: 'edited', seq, message: `${name} was changed: it does not match its hash.` };
}
