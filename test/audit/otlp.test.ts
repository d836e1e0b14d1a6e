import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test, vi } from 'vitest';
import { hashOf } from '../../src/audit/chain.ts';
import { openForwarding } from '../../src/audit/forwarding.ts';
import { withOrigin } from '../../src/audit/origin.ts';
import { planPrune } from '../../src/audit/prune.ts';
import { verifyAudit } from '../../src/audit/verify.ts';
import { showSettings } from '../../src/config/show.ts';
import { openSandbox } from '../../src/runtime/runtime.ts';
import { actOnHost } from '../../src/sandbox/host-gate.ts';
import { load, refusal } from '../config/support.ts';
import { world } from '../support/world.ts';
import { attribute, collector } from './collector.ts';
import { denied, intent, outcome } from './samples.ts';
import { at, audit, folder } from './support.ts';

const TOKEN = 'dummy-0123456789';
const to = ({ url }, required = false) => ({ url, required, headers: { Authorization: `Bearer ${TOKEN}` } });
const sorted = (numbers) => numbers.sort((a, b) => a - b);

/** One process's life: it records an entry and closes. */
async function once(home, otlp, entry = intent()) {
  const { log, notices } = audit({ home, otlp });
  log.begin(entry, outcome());
  await log.close();
  return notices;
}

test('the copy can be checked as the docs say, and exposes a rewrite that the chain alone does not', async () => {
  const server = await collector();
  const { log, store, notices } = audit({ otlp: to(server) });
  const origin = { job: 'test', commit: 'c0ffee', conversation: 'talk' };
  withOrigin(origin, () => log.begin(...denied('/home/u/.ssh/id', { session: 'é' })));
  log.finish(log.begin(intent({ command: 'echo "\u2028\ud800"' })), outcome());
  log.begin(intent(), outcome({ warnings: [{ path: '/home/u/app/.envrc', why: 'It changed.' }] }));
  await log.close();

  expect(notices).toEqual([]);
  expect(server.requests[0].authorization).toBe(`Bearer ${TOKEN}`);
  expect(server.records.map(({ severityNumber }) => severityNumber)).toEqual([13, 13, 9, 9, 9, 13]);
  for (const [name, value] of Object.entries({ ...origin, target: 'local' }))
    expect(server.values(name).slice(0, 2)).toEqual([value, value]);
  const docs = readFileSync(new URL('../../docs/reference/forwarding.md', import.meta.url), 'utf8');
  const recipe = `${/```js\n([\s\S]*?)```/.exec(docs)[1]}; hash`;
  const hashes = server.values('hash');
  expect(server.records.map((record) => runInNewContext(recipe, { record, createHash }))).toEqual(hashes);
  expect(server.values('previous_hash')).toEqual([store.id, ...hashes.slice(0, -1)]);
  expect(verifyAudit(store, hashes.at(-1)).ok).toBe(true);

  store.db.exec("UPDATE audit_events SET body = replace(body, '.ssh', 'tmp')");
  let previous = store.id;
  for (const event of store.db.prepare('SELECT * FROM audit_events ORDER BY seq').all()) {
    previous = hashOf(previous, Object(event));
    store.db.prepare('UPDATE audit_events SET hash = ? WHERE seq = ?').run(previous, Object(event).seq);
  }
  expect([verifyAudit(store).ok, verifyAudit(store, hashes.at(-1)).ok]).toEqual([true, false]);
});

test.each([
  { says: 'HTTP 503', answer: { status: 503 }, later: [1, 2, 3, 4] },
  {
    says: 'HTTP 401 (bad [redacted])',
    answer: { status: 401, body: { message: `bad ${TOKEN}` } },
    later: [1, 2, 3, 4],
  },
  { says: 'HTTP 307', answer: { status: 307, headers: { location: '/elsewhere' } }, later: [1, 2, 3, 4] },
  { says: 'did not answer', answer: new Promise(() => {}), later: [1, 2, 3, 4] },
  { says: 'HTTP 400', answer: { status: 400 }, later: [3, 4] },
  { says: 'rejected 1', answer: { body: { partialSuccess: { rejectedLogRecords: '1' } } }, later: [3, 4] },
])(
  'a failure is said once, and the next process sends what may be sent again: $says',
  async ({ says, answer, later }) => {
    const [server, home] = [await collector(), folder()];
    server.answer = () => answer;
    expect(await once(home, to(server))).toEqual([expect.stringContaining(says)]);
    server.answer = undefined;
    expect(await once(home, to(server))).toEqual([]);
    expect(sorted(server.values('seq'))).toEqual(later);
  },
);

test('a process that lives on tries again by itself, after Retry-After', async () => {
  const server = await collector();
  const times = [];
  server.answer = () => (times.push(Date.now()) === 1 ? { status: 429, headers: { 'retry-after': '1' } } : undefined);
  const { log } = audit({ otlp: to(server) });
  log.begin(intent(), outcome());
  await expect.poll(() => server.values('seq'), { timeout: 20_000 }).toEqual([1, 2]);
  expect(times[1] - times[0]).toBeGreaterThanOrEqual(1000);
  await log.close();
});

test('writers that share a store send each event once, and a huge one is cut', async () => {
  const [server, home] = [await collector(), folder()];
  const huge = intent({ command: 'echo a '.repeat(160_000) });
  await Promise.all([huge, intent(), intent()].map((entry) => once(home, to(server, true), entry)));
  expect(sorted(server.values('seq'))).toEqual([1, 2, 3, 4, 5, 6]);
  expect(server.records.filter((record) => attribute(record, 'cut'))).toHaveLength(1);
});

test('a prune waits until the collector has what it would remove', async () => {
  const server = await collector();
  const otlp = to(server);
  const { log, store, ids } = audit({ otlp });
  server.answer = () => ({ status: 401 });
  at('2020-01-01', () => log.begin(intent(), outcome()));
  await log.close();
  async function prune() {
    const forwarding = openForwarding(store, { otlp, notice() {} });
    return planPrune(store, Date.now()).run(forwarding).finally(forwarding.close);
  }
  await expect(prune()).rejects.toThrow(/Nothing was removed.*HTTP 401/);
  expect(ids()).toEqual([1]);
  server.answer = undefined;
  expect(await prune()).toBe(1);
  expect(server.values('kind')).toEqual(['intent', 'outcome', 'prune']);
  expect(server.values('previous_hash')[2]).toBe(server.values('hash')[1]);
});

test('with `required`, nothing starts before its intent is acknowledged, and commands never see the token', async () => {
  const server = await collector();
  const otlp = { url: server.url, required: true, headers: { 'X-Team': `\${TEAM}` } };
  const w = world({ config: { audit: { otlp } }, env: { TEAM: TOKEN } });
  const sandbox = await openSandbox({ cwd: w.workspace, env: w.env, onNotice() {} });
  onTestFinished(() => sandbox.close());
  const early = [];
  server.answer = async (records) => {
    if (attribute(records[0], 'kind') !== 'intent') return;
    await sleep(200);
    early.push(existsSync(w.path('first')));
  };
  expect((await sandbox.exec(`touch first; echo "[$TEAM]"; : ${TOKEN}`)).stdout).toBe('[]\n');
  expect([early, existsSync(w.path('first'))]).toEqual([[false], true]);
  expect(server.requests[0]['x-team']).toBe(TOKEN);
  expect(JSON.stringify(server.records)).not.toContain(TOKEN);

  server.answer = () => ({ status: 403 });
  const work = vi.fn();
  const refused = { code: 'STORE', message: expect.stringMatching(/did not run.*HTTP 403/) };
  await expect(sandbox.exec('touch second')).rejects.toMatchObject(refused);
  await expect(sandbox.writeFile('second', '')).rejects.toMatchObject(refused);
  await expect(actOnHost({ sandbox, call: { tool: 'memory' } }, { summary: 'add' }, work)).rejects.toMatchObject(
    refused,
  );
  expect([existsSync(w.path('second')), work.mock.calls]).toEqual([false, []]);

  server.answer = undefined;
  await sandbox.exec('true');
  await expect.poll(() => server.values('rule').filter((rule) => rule === 'audit-required')).toHaveLength(3);
});

test('headers are hidden, and an untrusted project can neither set nor redirect the collector', async () => {
  const files = { 'cordon.yaml': 'audit: { otlp: { url: "http://127.0.0.1:2" } }' };
  const mine = { url: 'http://127.0.0.1:1', headers: { 'X-Team': 'blue' } };
  const settings = await load(world({ files, config: { audit: { otlp: mine } } }));
  expect(Object(showSettings(settings)).audit.otlp).toEqual({
    ...mine,
    required: false,
    headers: { 'X-Team': '[hidden]' },
  });
  expect(settings.notices).toEqual([expect.stringContaining('audit.otlp.url')]);
  expect((await load(world({ files }))).audit.otlp).toBeUndefined();
  expect(await refusal(world({ config: { audit: { otlp: { required: true } } } }), {})).toContain('url');
});
