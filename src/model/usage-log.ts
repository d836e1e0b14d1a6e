import { guarded } from '../base/store/errors.ts';
import type { Store } from '../base/store/store.ts';
import type { Role, Usage } from './types.ts';

const MIGRATIONS = [
  `CREATE TABLE usage (
     time TEXT NOT NULL,
     role TEXT NOT NULL,
     model TEXT NOT NULL,
     input_tokens INTEGER NOT NULL, -- with the cached ones
     cached_tokens INTEGER NOT NULL,
     output_tokens INTEGER NOT NULL,
     estimated INTEGER NOT NULL -- the server gave no counts
   ) STRICT;
   CREATE INDEX usage_by_time ON usage (time);`,
];

export type UsageLine = Usage & { role: Role; model: string; requests: number };

export function recordUsage(store: Store, { role, model, usage }: { role: Role; model: string; usage: Usage }): void {
  store.migrate('usage', MIGRATIONS);
  const counts = [usage.inputTokens, usage.cachedTokens, usage.outputTokens].map(Math.round);
  const values = [new Date().toISOString(), role, model, ...counts, Number(usage.estimated)];
  guarded(store, () => store.db.prepare('INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?)').run(values));
}

/** One line for each role and model. */
export function usageLines(store: Store, since = new Date(0)): UsageLine[] {
  store.migrate('usage', MIGRATIONS);
  const sql = `SELECT role, model, count(*) AS requests, sum(input_tokens) AS inputTokens,
      sum(cached_tokens) AS cachedTokens, sum(output_tokens) AS outputTokens, max(estimated) AS estimated
    FROM usage WHERE time >= ? GROUP BY role, model ORDER BY role != 'main', role, model`;
  type Row = Omit<UsageLine, 'estimated'> & { estimated: number };
  const rows = guarded(store, () => store.db.prepare<[string], Row>(sql).all(since.toISOString()));
  return rows.map((row) => ({ ...row, estimated: row.estimated === 1 }));
}
