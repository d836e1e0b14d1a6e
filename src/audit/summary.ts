// What a forwarded event says at a glance: how serious it is, and where its entry came from.
import type { Store } from '../base/store/store.ts';
import type { AuditEvent, IntentBody, PruneBody } from './chain.ts';
import type { Outcome } from './types.ts';

/** By syslog's names. */
export type Severity = 'info' | 'notice' | 'warning';

export type Summary = { severity: Severity; details: Record<string, string | number | null | undefined> };

export function summaryOf(store: Store, event: AuditEvent): Summary {
  switch (event.kind) {
    case 'intent': {
      const body: IntentBody = JSON.parse(event.body);
      const { tool, command, verdict } = body;
      const reason = verdict.reasons.find(({ decision }) => decision === verdict.decision);
      const path = reason?.path ?? body.writes[0];
      return {
        severity: verdict.decision === 'deny' ? 'warning' : 'info',
        details: { ...sourceOf(event, body), tool, decision: verdict.decision, rule: reason?.rule, path, command },
      };
    }
    case 'outcome': {
      const { status, exitCode, blockedBy, stopped, warnings }: Outcome = JSON.parse(event.body);
      const [first] = stopped;
      const intent = store.db
        .prepare<[number | null], AuditEvent>("SELECT * FROM audit_events WHERE entry = ? AND kind = 'intent'")
        .get(event.entry);
      const source = intent && sourceOf(intent, JSON.parse(intent.body));
      const warning = warnings[0]?.path;
      return {
        severity: blockedBy || first || warning ? 'warning' : 'info',
        details: { ...source, status, exitCode, blockedBy, rule: first?.rule, path: first?.subject, warning },
      };
    }
    case 'prune': {
      const { user, before, through }: PruneBody = JSON.parse(event.body);
      return { severity: 'notice', details: { user, before, throughSeq: through.seq } };
    }
  }
}

function sourceOf({ backend, session }: AuditEvent, { user, target, origin }: IntentBody): Summary['details'] {
  return {
    user,
    backend,
    target,
    session: session ?? undefined,
    job: origin?.job,
    commit: origin?.commit,
    conversation: origin?.conversation,
    agent: origin?.agent,
  };
}
