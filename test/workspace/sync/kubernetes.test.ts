import { expect, onTestFinished, test } from 'vitest';
import { failingTestTask } from '../../support/agent-task.ts';
import { kubernetesLab } from '../../support/kubernetes-lab.ts';
import { modelServer } from '../../support/model-server.ts';
import { describeWith } from '../../support/needs.ts';
import { project } from '../copying.ts';

describeWith(['kubernetes'], '`cordon run` in a pod', () => {
  test('brings back its files and its commit, and keeps what the user changed', { timeout: 300_000 }, async () => {
    const lab = kubernetesLab();
    onTestFinished(lab.remove);
    const task = failingTestTask();
    const answer = task.script.pop();
    const editThenAnswer = (request) => {
      it.write('notes/fix.md', 'mine\n');
      return answer(request);
    };
    const server = await modelServer([...task.script, editThenAnswer]);
    const it = project({ backend: lab.backend, files: task.files, config: server.config() });

    const { exitCode, stdout, stderr } = await it.cordon(['run', '--json', task.prompt]);
    expect(exitCode, stderr).toBe(0);
    expect(stderr).toContain('Conflict: notes/fix.md changed both here and in the sandbox');
    it.git('fetch', /git fetch (\S+)/.exec(stderr)[1], 'HEAD');
    expect(JSON.parse(stdout).answer).toBe(task.answer(it.git('rev-parse', 'FETCH_HEAD').trim()));
    expect([task.source, 'notes/fix.md.cordon-conflict', 'notes/fix.md'].map(it.read)).toEqual([
      it.git('show', `FETCH_HEAD:${task.source}`),
      it.git('show', 'FETCH_HEAD:notes/fix.md'),
      'mine\n',
    ]);
  });
});
