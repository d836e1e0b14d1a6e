// The cost of the audit at 1,000 entries and at 1,000,000, measured in turns. docs/benchmarks.md says how to run it.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openAuditLog } from '../src/audit/log.ts';
import { queryAudit } from '../src/audit/query.ts';
import { createRedactor } from '../src/base/secrets/redact.ts';
import { openStore } from '../src/base/store/store.ts';
import { tableOf } from '../src/frontends/cli/audit/table.ts';
import { denied, intent, outcome } from '../test/audit/samples.ts';

const SIZES = [1000, Number(process.argv[2] ?? 1_000_000)];
const root = mkdtempSync(join(tmpdir(), 'cordon-bench-'));

function fill(size) {
  const home = join(root, String(size));
  const store = openStore(home);
  const bulk = openAuditLog(store, { redact: (text) => text, notice: console.error });
  const thousand = store.db.transaction(() => {
    for (let n = 0; n < 1000; n += 1) bulk.begin(...(n % 20 ? [intent(), outcome()] : denied('/home/u/.ssh/id')));
  });
  for (let done = 0; done < size; done += 1000) thousand();
  return { home, store, log: openAuditLog(store, { redact: createRedactor([]), notice: console.error }) };
}

function cordon({ home }, args, nodeFlags = []) {
  const options = { env: { CORDON_HOME: home }, stdio: 'ignore' };
  const { status } = spawnSync(process.execPath, [...nodeFlags, 'dist/cordon.cjs', 'audit', ...args], options);
  if (status !== 0) throw new Error(`cordon audit ${args.join(' ')} exited with ${status}`);
}

function compare(stores, name, rounds, work) {
  const times = stores.map(() => []);
  for (let round = 0; round < rounds; round += 1) {
    for (const [index, store] of stores.entries()) {
      const start = performance.now();
      work(store);
      times[index].push(performance.now() - start);
    }
  }
  const [small, large] = times.map((list) => list.sort((a, b) => a - b)[list.length >> 1]);
  console.log(`${name.padEnd(44)} ${small.toFixed(3)} ms  ${large.toFixed(3)} ms  x${(large / small).toFixed(2)}`);
}

try {
  const stores = SIZES.map(fill);
  stores[1].store.db.pragma('wal_checkpoint');
  const size = statSync(stores[1].store.db.name).size;
  console.log(`Medians at ${SIZES.join(' and ')} entries; ${Math.round(size / SIZES[1])} bytes an entry`);
  const newestBlocked = ({ store }) => [...tableOf(queryAudit(store, { blocked: true, limit: 50 }))];
  compare(stores, '--blocked --limit 50, in process', 200, newestBlocked);
  compare(stores, '--blocked --limit 50, whole process', 15, (one) => cordon(one, ['--blocked', '--limit', '50']));
  compare(stores, 'append an intent and its outcome', 500, ({ log }) => log.finish(log.begin(intent()), outcome()));
  compare(stores, 'open the store', 200, ({ home }) => openStore(home).close());
  compare(stores, '--path with no match', 1, (one) => cordon(one, ['--path', '/nowhere']));
  compare(stores, '--json, in a 32 MiB heap', 1, (one) => cordon(one, ['--json'], ['--max-old-space-size=32']));
  compare(stores, 'verify', 1, (one) => cordon(one, ['verify']));
} finally {
  rmSync(root, { recursive: true });
}
