import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { commitAll, failingTestTask } from '../../support/agent-task.ts';
import { modelServer } from '../../support/model-server.ts';
import { describeWith } from '../../support/needs.ts';
import { MACHINE_NEEDS } from '../shared/cloud/machine.ts';
import { modalLab } from './harness.ts';
import { badGateway, throttled } from './stand-in.ts';

describeWith(MACHINE_NEEDS, 'work on Modal', () => {
  test('the agent task', async () => {
    const task = failingTestTask();
    const server = await modelServer(task.script);
    const { cloud, project } = await modalLab({ files: task.files, config: server.config() });
    commitAll(project);
    const run = await project.cordon(['run', '--json', task.prompt]);
    expect(run.exitCode, run.stderr).toBe(0);
    // The commit comes back as a bundle, which is the user's to take in.
    project.git('fetch', '-q', /\/\S+\.bundle/.exec(run.stderr)[0], 'HEAD');
    project.git('reset', '-q', 'FETCH_HEAD');
    task.check(JSON.parse(run.stdout), project);
    expect(cloud.running).toEqual([]);
  });

  test('a warm command is one request', async () => {
    const { cloud, open } = await modalLab({ backend: { lease: '1h' } });
    const sandbox = await open();
    await sandbox.exec('true');
    const before = cloud.calls.length;
    for (const word of ['one', 'two', 'three']) expect((await sandbox.exec(`echo ${word}`)).stdout).toBe(`${word}\n`);
    expect(cloud.calls.slice(before).map(({ method }) => method)).toEqual(Array(3).fill('TaskExecStdinWrite'));
  });

  test('the workspace goes in and comes back by the file API, which resumes after a failure', async () => {
    const content = randomBytes(3 * 1024 * 1024);
    const { cloud, project, open } = await modalLab({ files: { 'data.bin': content } });
    cloud.fail('TaskExecStdinWriteStream', badGateway());
    const sandbox = await open();
    await sandbox.exec('cp data.bin copy.bin');
    const [{ execs }] = cloud.running;
    await sandbox.close();
    expect(readFileSync(project.path('copy.bin')).equals(content)).toBe(true);
    expect([...execs.values()].map(({ argv }) => argv[1]).join()).toMatch(/WriteFile.*ReadFile/s);
    expect(cloud.count('TaskExecStdinWriteStream')).toBe(2);
  });

  test('a stream that is cut mid-command loses no output and repeats nothing', async () => {
    const { cloud, open } = await modalLab();
    const sandbox = await open();
    const [{ machine }] = cloud.running;
    const reads = cloud.count('TaskExecStdioRead');
    let isCut = false;
    const onOutput = async () => {
      if (isCut) return;
      isCut = true;
      cloud.cut();
      await machine.writeFile('/tmp/go', '');
    };
    const script = 'echo run >>/tmp/runs; seq 2000; until [ -e /tmp/go ]; do sleep 0.05; done; seq 2001 4000';
    const result = await sandbox.exec(script, { onOutput });
    const numbers = Array.from({ length: 4000 }, (_, index) => `${index + 1}\n`).join('');
    expect(result).toMatchObject({ status: 'exited', exitCode: 0, stdout: numbers });
    expect(cloud.count('TaskExecStdioRead')).toBeGreaterThan(reads);
    expect((await sandbox.exec('cat /tmp/runs')).stdout).toBe('run\n');
  });

  test('a command whose request is throttled, and then unanswered, runs once', async () => {
    const { cloud, open } = await modalLab({ backend: { lease: '1h' } });
    const sandbox = await open();
    // The first command also sends the watcher.
    await sandbox.exec('true');
    const before = cloud.count('TaskExecStdinWrite');
    cloud.fail('TaskExecStdinWrite', throttled(0.1));
    cloud.fail('TaskExecStdinWrite', badGateway(), { after: true });
    await sandbox.exec('runs=x$runs; export runs');
    expect((await sandbox.exec('echo $runs')).stdout).toBe('x\n');
    expect(cloud.count('TaskExecStdinWrite') - before).toBe(4);
  });

  test('a link that is refused for good loses the command, and the next gets a new shell', async () => {
    const { cloud, open } = await modalLab({ backend: { lease: '1h' } });
    const sandbox = await open();
    await sandbox.exec('true');
    cloud.fail('TaskExecStdinWrite', throttled(), { after: true });
    const { status, notices } = await sandbox.exec('sleep 600');
    expect(status).toBe('lost');
    expect(notices.join()).toContain('Rate limit exceeded');
    expect((await sandbox.exec('echo again')).stdout).toBe('again\n');
    expect(cloud.sandboxes).toHaveLength(1);
  });

  test('a GPU, which takes the older calls, runs, sleeps and wakes', async () => {
    const backend = { gpus: 'a100:2', cpus: 1.5, memory: '2g', region: 'eu-west', image: 'python:3.13' };
    const { cloud, visit } = await modalLab({ backend });
    await visit('train', 'echo weights >/var/tmp/model');
    expect((await visit('train', 'cat /var/tmp/model')).stdout).toBe('weights\n');
    expect(cloud.count('SandboxCreate')).toBe(2);
    expect(cloud.images.get(cloud.sandboxes[0].definition.image).from).toBe('FROM python:3.13');
    for (const { definition } of cloud.sandboxes) {
      expect(definition).toMatchObject({
        resources: { gpu: { kind: 'A100', count: 2 }, milliCpu: 1500, milliCpuLimit: 1500, memoryLimit: 2048 },
        placement: { regions: ['eu-west'] },
      });
    }
  });
});
