import { execFileSync } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { auditOf, CONFINED, sandboxIn } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

describeWith(['bubblewrap'], 'the programs that a script starts', () => {
  test('one that gives up on a hidden file is recorded with that path, once', async () => {
    const script = `exec 2>/dev/null
      sed -i s/a/b/ ~/.ssh/id_dummy; cp .env ~/.aws; cat ~/.netrc
      cat .env; ls ~/.ssh; cat ~/.ssh/known_hosts; true`;
    const files = { '~/.ssh/id_dummy': 'a', '~/.ssh/known_hosts': '', '~/.aws/config': '', '~/.netrc': 'a' };
    const here = world({ config: CONFINED, files: { ...files, '.env': 'A=1', 'run.sh': script } });
    const result = await (await sandboxIn(here)).exec('sh run.sh');
    const { stopped } = (await auditOf(here)).find(({ id }) => id === result.auditId);
    expect(stopped.map(({ access, subject }) => `${access} ${subject.replace(here.home, '~')}`).sort()).toEqual([
      'read ~/.netrc',
      'write ~/.aws/.env',
      'write ~/.ssh/id_dummy',
    ]);
  });

  test('a denied program is stopped, named and listed, and the script goes on', async () => {
    const config = { ...CONFINED, approvals: { deny: ['touch forbidden*'] } };
    const here = world({ config, files: { 'run.sh': 'touch forbidden "$API_TOKEN"; touch fine; ls' } });
    const result = await (await sandboxIn(here)).exec('sh run.sh', { env: { API_TOKEN: 'dummy-value-1234' } });
    expect(result.stdout).toContain('fine');
    expect(result.stdout).not.toContain('forbidden');
    expect(result.notices).toEqual([
      expect.stringMatching(/`touch forbidden .*Take the pattern out of approvals.deny/),
    ]);
    const [entry] = auditOf(here, { blocked: true });
    const subject = "touch forbidden '[redacted]'";
    expect(entry.stopped).toMatchObject([{ access: 'exec', subject, rule: 'approvals.deny', byWatcher: true }]);
    expect(entry.verdict.reasons.at(-1)).not.toHaveProperty('path');
    expect((await here.cordon(['audit', '--blocked'])).stdout).toContain('blocked exec');
  });

  /** The script pushes to a repository inside the workspace. */
  function pushing() {
    const config = { ...CONFINED, policy: { children: 'ask' } };
    const here = world({ config, files: { 'push.sh': 'git push -q --force remote.git HEAD:refs/heads/$1' } });
    const git = (...args) => execFileSync('git', args, { cwd: here.workspace, env: here.env, encoding: 'utf8' });
    git('init', '-q', '--bare', 'remote.git');
    git('-c', 'user.name=a', '-c', 'user.email=a@example.com', 'commit', '-q', '--allow-empty', '-m', 'a');
    return { here, branches: () => git('-C', 'remote.git', 'branch', '--format=%(refname:short)').split(/\s+/, 9) };
  }

  test('with ask, a force push waits for one answer, which the time limit leaves out', async () => {
    const { here, branches } = pushing();
    const onApproval = vi.fn(async ({ command }) => {
      if (command.endsWith('slow')) await delay(3200);
      return command.endsWith('no') ? 'deny' : 'once';
    });
    const sandbox = await sandboxIn(here, { onApproval });
    expect(await sandbox.exec('sh push.sh no')).toMatchObject({ exitCode: 126, blockedBy: 'os' });
    expect(await sandbox.exec('sh push.sh slow', { timeoutMs: 3000 })).toMatchObject({ exitCode: 0 });
    expect(await sandbox.exec('git push -q -f remote.git HEAD:refs/heads/typed')).toMatchObject({ exitCode: 0 });
    expect(branches()).toEqual(['slow', 'typed', '']);
    expect(onApproval.mock.calls.map(([{ command }]) => command.split('/').at(-1))).toEqual(['no', 'slow', 'typed']);
    expect(auditOf(here).filter(({ tool }) => tool === 'child')).toMatchObject([{ approvedBy: 'user' }]);
  });

  test('with nobody to ask it is stopped, and the notice has the allowlist entry', async () => {
    const { here, branches } = pushing();
    const { notices } = await (await sandboxIn(here)).exec('sh push.sh a');
    expect(notices).toEqual([expect.stringMatching(/rule git-force-push.*add "git push -q .*`command_allowlist`/)]);
    expect(branches()).toEqual(['']);
  });

  test('cancelling the command withdraws the question', async () => {
    const { here, branches } = pushing();
    const cancel = new AbortController();
    const onApproval = vi.fn(() => new Promise(() => cancel.abort()));
    const sandbox = await sandboxIn(here, { onApproval });
    await sandbox.exec('sh push.sh a', { signal: cancel.signal });
    expect(onApproval.mock.calls[0][0].signal.aborted).toBe(true);
    expect(branches()).toEqual(['']);
  });
});
