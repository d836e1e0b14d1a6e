import { readdirSync, readFileSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { verifyAudit } from '../../src/audit/verify.ts';
import { denied, intent, outcome, stoppedWrite } from './samples.ts';
import { at, audit } from './support.ts';

test('an entry is unknown until its outcome comes, from any process, and the first outcome stands', () => {
  const { home, log, entries } = audit();
  const time = '2025-03-31T14:00:00.000Z';
  const id = at(time, () => log.begin(intent()));
  const begun = {
    id: 1,
    time,
    origin: {},
    observed: null,
    user: userInfo().username,
    machine: hostname(),
    ...intent(),
  };
  expect(entries()).toEqual([{ ...begun, ...outcome({ status: 'unknown', exitCode: null }) }]);

  audit({ home }).log.finish(id, outcome({ exitCode: 3 }));
  log.finish(id, outcome({ status: 'lost' }));
  expect(entries()).toEqual([{ ...begun, ...outcome({ exitCode: 3 }) }]);
  expect(() => log.finish(2, outcome())).toThrow(/no audit entry 2/);
});

test('what the system stopped joins the paths, hosts and reasons', () => {
  const { log, entries } = audit();
  const ending = stoppedWrite('/home/u/app/.env');
  ending.stopped.push({ access: 'connect', subject: 'example.com:443', rule: 'network', why: 'No.', inferred: false });
  log.finish(log.begin(intent({ writes: ['/home/u/app/log'] })), ending);
  expect(entries()[0]).toMatchObject({ writes: ['/home/u/app/.env', '/home/u/app/log'], hosts: ['example.com:443'] });
  expect(entries()[0].verdict.reasons).toEqual([
    { rule: 'env-file', decision: 'deny', why: 'It holds secrets.', path: '/home/u/app/.env' },
    { rule: 'network', decision: 'deny', why: 'No.' },
  ]);
});

test('no secret reaches the disk, whichever field holds it', () => {
  const secret = 'tangerine-51-velvet';
  const { home, log, entries } = audit({ secrets: [secret] });
  const path = `/srv/${secret}`;
  const texts = { target: secret, cwd: path, reads: [path], hosts: [secret], env: { KEY: secret } };
  log.begin(...denied(path, texts));
  log.begin(intent(), { ...stoppedWrite(path), warnings: [{ path, why: secret }], stdout: secret });

  expect(entries()[0].command).toBe('echo key >> /srv/[redacted]');
  const bytes = Buffer.concat(readdirSync(home).map((name) => readFileSync(join(home, name))));
  expect([bytes.includes('/srv/[redacted]'), bytes.includes(secret)]).toEqual([true, false]);
});

test('odd and long text comes back whole, and verifies', () => {
  const { store, log, entries } = audit();
  const command = `\0\ud800 é 😀 ${'x '.repeat(1 << 20)}; reboot`;
  log.begin(intent({ command, session: 'a\0\ud800' }));
  expect(entries()[0].command === command).toBe(true);
  expect(verifyAudit(store).ok).toBe(true);
});

test('a refusal is stored whole or not at all', () => {
  const { store, log, ids } = audit();
  store.db.pragma(`max_page_count = ${store.db.pragma('page_count', { simple: true })}`);
  expect(() => log.begin(intent(), stoppedWrite('/a'.repeat(9000)))).toThrow(
    expect.objectContaining({ code: 'STORE' }),
  );
  expect(ids()).toEqual([]);
  expect(log.begin(intent())).toBe(1);
});
