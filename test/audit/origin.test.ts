import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { headCommitOf } from '../../src/audit/head-commit.ts';
import { withOrigin } from '../../src/audit/origin.ts';
import { describeWith } from '../support/needs.ts';
import { auditOf, CONFINED, sandboxIn, UNCONFINED } from '../support/sandbox.ts';
import { world } from '../support/world.ts';
import { intent, outcome } from './samples.ts';
import { audit, folder } from './support.ts';

test('the commit is what git says, in every layout', () => {
  const top = folder();
  const env = { PATH: process.env.PATH, HOME: top };
  const git = (...args) =>
    execFileSync('git', ['-c', 'user.name=a', '-c', 'user.email=a@b.test', ...args], { cwd: top, env, stdio: 'pipe' })
      .toString()
      .trim();
  git('init', '-b', 'main');
  expect(headCommitOf(top)).toBeUndefined();
  git('commit', '--allow-empty', '-m', 'one');
  const first = git('rev-parse', 'HEAD');
  git('worktree', 'add', '-b', 'main2', 'linked');
  git('pack-refs', '--all');
  expect(headCommitOf(top)).toBe(first);
  git('commit', '--allow-empty', '-m', 'two');
  expect(headCommitOf(join(top, 'below'))).toBe(git('rev-parse', 'HEAD'));
  expect(headCommitOf(join(top, 'linked'))).toBe(first);
  git('checkout', '--detach', first);
  expect(headCommitOf(top)).toBe(first);

  const head = join(top, '.git/HEAD');
  for (const text of ['not a commit', 'ref: refs/../HEAD']) {
    writeFileSync(head, text);
    expect(headCommitOf(top)).toBeUndefined();
  }
  rmSync(head);
  execFileSync('mkfifo', [head]);
  expect(headCommitOf(top)).toBeUndefined();
});

test('calls that wait in one sandbox each keep their own origin', async () => {
  const w = world({ git: false, config: UNCONFINED });
  const sandbox = await sandboxIn(w);
  const names = Array.from({ length: 20 }, (_, n) => `c${n}`);
  await withOrigin({ job: 'test' }, () =>
    Promise.all(names.map((name) => withOrigin({ conversation: name }, () => sandbox.exec(`: ${name}`)))),
  );
  await sandbox.exec(': alone');
  const entries = auditOf(w);
  expect(Object.fromEntries(entries.map(({ command, origin }) => [command.slice(2), origin]))).toEqual({
    ...Object.fromEntries(names.map((name) => [name, { job: 'test', conversation: name }])),
    alone: {},
  });
  expect(entries[0].whyUntraced).toBe('the sandbox is not confined');
});

test.each([
  [['tool', '--password', 'hunter2!x', 'next'], 'hunter2!x'],
  [['tool', '--password=two words'], 'two words'],
  [['curl', '-H', 'Authorization: Bearer abc', 'https://a.test'], 'abc'],
  [['/usr/bin/curl', '-u', 'ann:s3cr3t!', 'https://a.test'], 's3cr3t!'],
  [['mysql', '-ps3 cr3t'], 's3 cr3t'],
  [['sh', '-c', "tool --token 'abc123' && ls"], 'abc123'],
  [['tool', "the call's own"], "the call's own"],
  [['printf', '', "it's", 'a\\', "'", 'two\nlines', '$1', 'A=', '-', '…'], 'nothing'],
])('in the arguments %j, only %j is masked', (argv, secret) => {
  const { log, entries } = audit();
  const observed = { programs: [{ argv, cwd: '/' }], writes: [], hosts: [], secrets: [], truncated: false };
  log.finish(log.begin(intent({ secrets: ["the call's own"] })), outcome({ observed }));
  expect(entries()[0].observed.programs[0].argv).toEqual(argv.map((each) => each.replace(secret, '[redacted]')));
});

describeWith(['bubblewrap'], 'a watched command', () => {
  test('passes its origin and its credentials on to the entry of its background process', async () => {
    const w = world({ git: false, config: CONFINED });
    const sandbox = await sandboxIn(w);
    const env = { API_TOKEN: 'dummy-0123456789' };
    const script = '(until [ -e go ]; do sleep 0.05; done; /bin/echo "$API_TOKEN") >/dev/null 2>&1 &';
    const { auditId } = await withOrigin({ agent: 'first' }, () => sandbox.exec(script, { env }));
    await withOrigin({ agent: 'second' }, () => sandbox.exec('touch go'));
    const later = await vi.waitUntil(() => auditOf(w).find(({ tool }) => tool === 'background'), 20_000);
    expect(later).toMatchObject({ startedBy: auditId, origin: { agent: 'first' } });
    expect(later.observed.programs.map(({ argv }) => argv)).toContainEqual(['/bin/echo', '[redacted]']);
  });
});
