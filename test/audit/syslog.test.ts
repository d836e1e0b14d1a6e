import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { withOrigin } from '../../src/audit/origin.ts';
import { verifyAudit } from '../../src/audit/verify.ts';
import { describeWith } from '../support/needs.ts';
import { denied, intent, outcome } from './samples.ts';
import { audit, folder } from './support.ts';

afterEach(() => vi.unstubAllEnvs());

/** Makes this script the only `logger` on PATH, so that nothing reaches the machine's syslog. */
function useLogger(script) {
  const bin = folder();
  if (script) writeFileSync(join(bin, 'logger'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  vi.stubEnv('PATH', bin);
  return bin;
}

describeWith(['logger'], "through the system's logger", () => {
  test('each event arrives as one short message, redacted, with its hash', async () => {
    const logger = execFileSync('sh', ['-c', 'command -v logger'], { encoding: 'utf8' }).trim();
    const socket = join(folder(), 'log');
    let received = '';
    const server = createServer((client) => client.on('data', (data) => (received += data))).listen(socket);
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    useLogger(`exec ${logger} --socket ${socket} --socket-errors=on "$@"`);

    const { store, log, notices } = audit({ forward: 'syslog' });
    const origin = { job: 'test', commit: 'c0ffee', conversation: 'talk' };
    withOrigin(origin, () => log.begin(...denied('/home/u/.ssh/id', { command: 'API_TOKEN=abc12345 a\n<0>forged' })));
    log.begin(intent({ command: 'é'.repeat(50_000) }), outcome());
    await log.close();

    const messages = () => received.split(/[\0\n]/).slice(0, -1);
    await expect.poll(() => messages().length).toBe(4);
    for (const message of messages()) expect(message).toMatch(/^<8[46]>[ -~]{1,40} cordon: [ -~]{1,900}$/);
    const parsed = messages().map((text) => ({
      priority: text.slice(0, 4),
      ...JSON.parse(text.slice(text.indexOf('{'))),
    }));
    expect(parsed.sort((a, b) => a.seq - b.seq)).toMatchObject([
      { store: store.id, seq: 1, path: '/home/u/.ssh/id', command: 'API_TOKEN=[redacted] a\n<0>forged' },
      { seq: 2, entry: 1, blockedBy: 'policy', priority: '<84>', target: 'local', ...origin },
      { seq: 3, cut: true, priority: '<86>' },
      { seq: 4, hash: verifyAudit(store).head },
    ]);
    expect(notices).toEqual([]);
  });
});

test.each([
  { script: undefined, says: /`logger` is not on PATH/ },
  { script: 'exit 3', says: /ended with exit code 3/ },
])('a failure is one notice, and the store has the entries: $says', async ({ script, says }) => {
  useLogger(script);
  const { log, notices, ids } = audit({ forward: 'syslog' });
  log.begin(intent(), outcome());
  log.begin(intent(), outcome());
  await log.close();
  expect(notices).toEqual([expect.stringMatching(says)]);
  expect(ids()).toEqual([1, 2]);
});

test('a logger inside the workspace is never run', async () => {
  const ran = join(folder(), 'ran');
  const workspace = useLogger(`echo > ${ran}`);
  const { log, notices } = audit({ forward: 'syslog' });
  log.begin(intent({ workspace }), outcome());
  await log.close();
  expect([existsSync(ran), notices.length]).toEqual([false, 1]);
});

test('a logger that ended is started again', async () => {
  const sent = join(folder(), 'sent');
  useLogger(`read -r line; echo "$line" >> ${sent}; exit 1`);
  const { log, notices } = audit({ forward: 'syslog' });
  log.begin(intent());
  await expect.poll(() => notices.length).toBe(1);
  log.begin(intent());
  await log.close();
  expect(readFileSync(sent, 'utf8').match(/"seq":\d/g)).toEqual(['"seq":1', '"seq":2']);
});
