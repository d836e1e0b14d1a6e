// Turns stored events into an OTLP ExportLogsServiceRequest, in the JSON encoding. A record holds every hashed column
// and the hash before it, so the chain can be checked from the collector's copy alone.
import { hostname } from 'node:os';
import { orUndefined } from '../../base/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { type AuditEvent, lastPrune } from '../chain.ts';
import { summaryOf } from '../summary.ts';

const SEVERITIES = {
  info: { severityNumber: 9, severityText: 'INFO' },
  notice: { severityNumber: 10, severityText: 'INFO2' },
  warning: { severityNumber: 13, severityText: 'WARN' },
};

/** Collectors refuse large requests, and a huge command must not be a way to stay out of their copy. */
const MAX_BODY_BYTES = 1 << 20;
const FULL_REQUEST_BYTES = 1 << 19;
const MAX_ATTRIBUTE = 1000;

type Values = Record<string, string | number | boolean | null | undefined>;

function attributesOf(values: Values, prefix = '') {
  return Object.entries(values).flatMap(([name, value]) => {
    if (value === null || value === undefined) return [];
    const key = prefix + name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    const type = typeof value === 'string' ? 'stringValue' : typeof value === 'number' ? 'intValue' : 'boolValue';
    return { key, value: { [type]: typeof value === 'number' ? String(value) : value } };
  });
}

function recordOf(store: Store, event: AuditEvent, previousHash: string) {
  const { body, ...columns } = event;
  // A body that was damaged in the store still goes out, where its hash shows it.
  const { severity, details } = orUndefined(() => summaryOf(store, event)) ?? { severity: 'warning', details: {} };
  const short = Object.entries(details).map(([name, value]) => [
    name,
    typeof value === 'string' ? value.slice(0, MAX_ATTRIBUTE) : value,
  ]);
  const cut = Buffer.byteLength(body) > MAX_BODY_BYTES || undefined;
  return {
    timeUnixNano: `${event.time}000000`,
    observedTimeUnixNano: `${Date.now()}000000`,
    ...SEVERITIES[severity],
    body: { stringValue: cut ? Buffer.from(body).toString('utf8', 0, MAX_BODY_BYTES) : body },
    attributes: attributesOf(
      { ...Object.fromEntries(short), ...columns, store: store.id, previousHash, cut },
      'cordon.',
    ),
  };
}

/** A request for the first `count` of these events, which is as many as fit. There is no `json` if all are gone. */
export function requestFor(store: Store, seqs: number[]): { json: string | undefined; count: number } {
  const select = store.db.prepare<[number], AuditEvent>('SELECT * FROM audit_events WHERE seq = ?');
  const selectHash = store.db.prepare<[number], string>('SELECT hash FROM audit_events WHERE seq = ?').pluck();
  const logRecords = [];
  let count = 0;
  let bytes = 0;
  for (const seq of seqs) {
    if (bytes > FULL_REQUEST_BYTES) break;
    count += 1;
    const event = select.get(seq);
    if (!event) continue;
    logRecords.push(recordOf(store, event, selectHash.get(seq - 1) ?? lastPrune(store)?.through.hash ?? store.id));
    bytes += Buffer.byteLength(event.body);
  }
  const resource = { attributes: attributesOf({ 'service.name': 'cordon', 'host.name': hostname() }) };
  const request = { resourceLogs: [{ resource, scopeLogs: [{ scope: { name: 'cordon.audit' }, logRecords }] }] };
  return { json: logRecords.length > 0 ? JSON.stringify(request) : undefined, count };
}
