import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { commitAll } from '../../support/agent-task.ts';
import { describeWith } from '../../support/needs.ts';
import { sshLab } from '../../support/ssh-lab.ts';
import { world } from '../../support/world.ts';
import { runJobs, steps } from './support.ts';

function remoteRunner(options = {}) {
  const lab = sshLab({ login: 'fish' });
  onTestFinished(lab.remove);
  const config = { terminal: { backend: 'box' }, backends: { box: { ...lab.backend, ...options } } };
  const w = world({ config, files: { a: 'one\n' } });
  commitAll(w);
  return { lab, w };
}

describeWith(['ssh', 'bubblewrap'], 'a job over SSH', () => {
  test('works on a copy with its history, and changes neither the checkout nor the remote folder', async () => {
    const { lab, w } = remoteRunner();
    const build = { ...steps('git log --format=%s >log; echo two >>a'), artifacts: ['log'] };
    const run = await runJobs(w, { build }, { out: w.path('~/out'), patch: true });
    expect(run.statuses, run.log).toEqual({ build: 'passed' });
    expect(w.read('~/out/build/log')).toBe('Start\n');
    expect(w.read('~/out/build.patch')).toContain(' one\n+two\n');
    expect([w.git('status', '--porcelain'), readdirSync(lab.workspace)]).toEqual(['', []]);
  });

  test('is refused with sandbox: off', async () => {
    const { lab, w } = remoteRunner({ sandbox: 'off' });
    const run = await runJobs(w, { build: steps('touch ran') });
    expect(run.job('build')).toMatchObject({ status: 'error', why: expect.stringContaining('sandbox'), steps: [] });
    expect(readdirSync(lab.workspace)).toEqual([]);
  });
});
