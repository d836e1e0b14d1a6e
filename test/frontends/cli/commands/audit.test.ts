import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { denied, intent, outcome, stoppedWrite, UNENFORCED } from '../../../audit/samples.ts';
import { at, audit } from '../../../audit/support.ts';
import { describeWith } from '../../../support/needs.ts';
import { terminal } from '../../../support/terminal.ts';
import { CLI, world } from '../../../support/world.ts';

function recorded({ config = undefined, home = '~/.cordon' } = {}) {
  const made = world({ git: false, config });
  const { store, log, ids } = audit({ home: made.path(home) });
  at('2020-01-01', () => log.begin(intent({ enforced: UNENFORCED }), outcome()));
  log.begin(...denied('/root/.ssh/authorized_keys', { backend: 'box', home: '/root' }));
  log.begin(intent({ session: 'fix' }), stoppedWrite('/home/u/app/.env'));
  // No syslog but a test's own can be found, and there is no terminal to ask on.
  const run = (...args) => made.cordon(args, { env: { PATH: made.path('~/bin') }, detached: true });
  return { ...made, store, ids, run };
}

test('lists the record in every format, although the config is broken', async () => {
  const { run } = recorded({ config: 'terminal: [' });
  const json = await run('audit', '--blocked', '--path', '~/.ssh', '--backend', 'box', '--since', '1d', '--json');
  expect(JSON.parse(json.stdout)).toMatchObject({ id: 2, blockedBy: 'policy' });
  expect(json.stderr).toContain('0 commands ran');

  const table = await run('audit', '--session', 'fix');
  expect(table.stdout).toMatch(/^ID .*\n3 .*blocked by os.*\n.*\.env \(inferred\).*\n\n1 command ran/);
  const csv = await run('audit', '--format', 'csv', '--limit', '1');
  expect(csv.stdout).toMatch(/^id,time,.*\r\n3,.*\r\n$/);
  expect(csv.stderr).toContain('2 commands ran: 1 unenforced, 2 untraced.');
  const html = await run('audit', '--format', 'html', '--until', '2021-01-01');
  expect(html.stdout.match(/id="entry-\d"/g)).toEqual(['id="entry-1"']);
});

test("verify exits 0, and 1 once a profile's record is edited", async () => {
  const { run, store } = recorded({ home: '~/.cordon/profiles/work' });
  expect(await run('-p', 'work', 'audit', 'verify')).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining('intact: 3 entries'),
  });
  store.db.exec('UPDATE audit_events SET blocked = 0 WHERE entry = 2');
  const broken = await run('audit', 'verify', '-p', 'work', '--json');
  expect(broken.exitCode).toBe(1);
  expect(JSON.parse(broken.stdout)).toMatchObject({ ok: false, problems: [{ kind: 'edited', seq: 4 }] });
});

test.each([
  ['-p wrok audit', 'There is no profile "wrok"'],
  ['audit verfy', 'Use verify or prune'],
  ['audit verify --since 1d', 'cannot take --since 1d'],
])('%s is refused, and not taken for something else', async (words, says) => {
  const { run, path } = recorded();
  expect(await run(...words.split(' '))).toMatchObject({
    exitCode: 125,
    stdout: '',
    stderr: expect.stringContaining(says),
  });
  expect(existsSync(path('~/.cordon/profiles'))).toBe(false);
});

test('prune needs a yes, takes no filter, and is recorded and forwarded', async () => {
  const { run, ids, write, read, path } = recorded({ config: { audit: { forward: 'syslog' } } });
  write('~/bin/logger', `#!/bin/sh\n/bin/cat > ${path('~/sent')}\n`, { mode: 0o755 });
  const prune = ['audit', 'prune', '--older-than', '90d'];
  expect(await run(...prune)).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/1 entry .* Add --yes/) });
  expect((await run(...prune, '--yes', '--session', 'fix')).stderr).toContain('cannot take --session fix');
  expect(ids()).toEqual([1, 2, 3]);

  expect(await run(...prune, '--yes')).toMatchObject({ stdout: expect.stringMatching(/^Removed 1 entry/), stderr: '' });
  expect(ids()).toEqual([2, 3]);
  expect(JSON.parse(read('~/sent'))).toMatchObject({ kind: 'prune', throughSeq: 2 });
  expect((await run('audit')).stdout).toContain('Pruned: 1 entry from before');
});

describeWith(['tmux'], 'in a terminal', () => {
  test.each([
    { answer: 'n', exitCode: 130, left: [1, 2, 3] },
    { answer: 'y', exitCode: 0, left: [2, 3] },
  ])('prune asks first: $answer', async ({ answer, exitCode, left }) => {
    const { env, workspace, ids } = recorded();
    const command = [process.execPath, CLI, 'audit', 'prune', '--older-than', '90d'];
    const screen = await terminal(command, { env, cwd: workspace });
    await screen.waitFor(/Remove 1 entry .*\[n\]o:/);
    await screen.enter(answer);
    expect([await screen.exited(), ids()]).toEqual([exitCode, left]);
  });
});
