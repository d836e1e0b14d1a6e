import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { openAuditLog } from '../../src/audit/log.ts';
import { queryAudit } from '../../src/audit/query.ts';
import { createRedactor } from '../../src/base/secrets/redact.ts';
import { openStore } from '../../src/base/store/store.ts';

export function folder() {
  const path = mkdtempSync(join(tmpdir(), 'cordon-audit-'));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

export function audit({ home = folder(), secrets = [], ...forwarding } = {}) {
  const store = openStore(home);
  onTestFinished(store.close);
  const notices = [];
  const log = openAuditLog(store, {
    redact: createRedactor(secrets),
    ...forwarding,
    notice: (text) => notices.push(text),
  });
  const entries = (filter = {}) => [...queryAudit(store, filter).entries()];
  return { home, store, log, notices, entries, ids: (filter = {}) => entries(filter).map(({ id }) => id) };
}

export function at(time, act) {
  vi.setSystemTime(new Date(time));
  try {
    return act();
  } finally {
    vi.useRealTimers();
  }
}
