import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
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
  return { ...made, store, log, ids, run };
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
  ['audit show 9', 'has no entry 9'],
  ['audit --follow --format html', 'cannot take --format html'],
  ['audit --host https://a.test/', '--host takes a name'],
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

test('show prints one entry', async () => {
  const { run } = recorded();
  expect((await run('audit', 'show', '3')).stdout).toMatch(/^Entry +3\nCommand +npm test\n.*\.env \(inferred\)/s);
  expect(JSON.parse((await run('audit', 'show', '2', '--json')).stdout)).toMatchObject({ id: 2, observed: null });
});

test.each([
  ['Ctrl-C', 0],
  ['a closed pipe', 141],
])('--follow gives new entries and late outcomes, until %s', async (ending, code) => {
  const { log, env, workspace: cwd } = recorded();
  const words = 'audit --follow --json --session fix --limit 1'.split(' ');
  const child = spawn(process.execPath, [CLI, ...words], { env, cwd });
  onTestFinished(() => void child.kill('SIGKILL'));
  const closed = once(child, 'close');
  let [stdout, stderr] = ['', ''];
  child.stdout.on('data', (bytes) => (stdout += bytes));
  child.stderr.on('data', (bytes) => (stderr += bytes));
  const lines = () =>
    stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .map(({ id, status }) => `${id} ${status}`);
  const printed = (...expected) => vi.waitFor(() => expect(lines()).toEqual(expected), 30_000);

  await printed('3 exited');
  const slow = log.begin(intent({ session: 'fix' }));
  log.begin(intent({ session: 'other' }), outcome());
  log.begin(...denied('/a', { session: 'fix' }));
  await printed('3 exited', '4 unknown', '6 blocked');
  log.finish(slow, outcome());
  await printed('3 exited', '4 unknown', '6 blocked', '4 exited');

  if (ending === 'Ctrl-C') child.kill('SIGINT');
  else {
    await once(child.stdout.destroy(), 'close');
    log.begin(intent({ session: 'fix' }));
  }
  expect(await closed).toEqual([code, null]);
  expect(stderr).toBe('cordon: Following the audit. Ctrl-C stops.\n');
});
