import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { waitForJob } from '../../src/sessions/detached/follow.ts';
import { stopSession } from '../../src/sessions/sessions.ts';
import { TARGETS, until } from '../sandbox/processes/targets.ts';
import { kubernetesLab } from '../support/kubernetes-lab.ts';
import { describeWith } from '../support/needs.ts';
import { auditOf } from '../support/sandbox.ts';
import { sshLab } from '../support/ssh-lab.ts';
import { startRelay } from '../support/tcp-relay.ts';
import { detachIn, keptWorld, textOf } from './support.ts';

const WHEN_TOLD = 'until [ -e go ]; do sleep 0.1; done; echo done; exit 7';

async function runsDetached(world, script) {
  const job = await detachIn(world, script, { session: 'work' });
  const sandbox = await world.open({ session: 'work' });
  const next = await sandbox.exec('touch go').finally(() => sandbox.close());
  expect(next.exitCode, next.stderr).toBe(0);
  expect((await waitForJob(job, world.options)).ending).toEqual({ status: 'exited', exitCode: 7 });
  expect(await textOf(world, job)).toBe('done\n');
}

describeWith(['docker'], 'a job in BusyBox', () => {
  test('runs beside other commands of its session', () =>
    runsDetached(
      keptWorld({ name: 'docker', backend: () => ({ backend: { type: 'docker', image: 'cordon-lab:busybox' } }) }),
      WHEN_TOLD,
    ));
});

describeWith(['docker'], 'a job in a container whose mounts have since changed', () => {
  test('is not ended by a rebuild', async () => {
    const world = keptWorld(TARGETS[2]);
    await detachIn(world, WHEN_TOLD, { session: 'work' });
    world.write('.env', 'A=1');
    await expect(world.open({ session: 'work' })).rejects.toMatchObject({ code: 'CONFLICT' });
    expect((await waitForJob('work', world.options, 1)).ending).toBeUndefined();
    world.write('go', '');
    expect((await waitForJob('work', world.options)).ending).toEqual({ status: 'exited', exitCode: 7 });
  });
});

describeWith(['kubernetes'], 'a job in a pod', () => {
  test('runs beside other commands of its session', { timeout: 300_000 }, async () => {
    const lab = await kubernetesLab();
    await runsDetached(keptWorld({ backend: () => lab }, { env: lab.env }), WHEN_TOLD);
  });

  test('is kept after its end, through idleness and changed settings', { timeout: 300_000 }, async () => {
    const lab = kubernetesLab();
    const config = { terminal: { idle: 5 } };
    const world = keptWorld({ backend: () => lab }, { config, files: { input: 'old' } });
    await detachIn(world, 'cat input >result; exit 7', { session: 'work' });
    world.write('input', 'new');
    // A pod that was used later has gone for idleness, so the job's would have too.
    await (await world.open({ session: 'later' })).close();
    const sessions = async () => (await lab.objects(['jobs'])).map((job) => job.metadata.annotations['cordon.session']);
    await until(async () => expect(await sessions()).not.toContain('later'));

    const changed = { ...world.options, config: { backends: { it: { memory: '300m' } } } };
    await expect(world.open({ ...changed, session: 'work' })).rejects.toMatchObject({ code: 'CONFLICT' });
    expect((await waitForJob('work', changed)).ending).toEqual({ status: 'exited', exitCode: 7 });
    expect(world.read('result')).toBe('old');
    const [{ metadata }] = (await lab.objects(['pods'])).filter(({ status }) => status.phase === 'Running');
    expect(lab.kubectl(['exec', metadata.name, '--', 'cat', world.path('input')])).toBe('old');
    await stopSession('work', changed);
    await until(async () => expect(await sessions()).toEqual([]));
  });
});

describeWith(['apptainer'], 'a job in Apptainer', () => {
  const backend = { type: 'apptainer', binary: process.env.LAB_APPTAINER, image: process.env.LAB_APPTAINER_IMAGE };
  test('runs beside other commands of its session', () =>
    runsDetached(keptWorld({ backend: () => ({ backend }) }), WHEN_TOLD));
});

describeWith(['ssh'], 'a job over SSH', () => {
  test('is still waited for after the link drops', async () => {
    const relay = await startRelay(Number(process.env.LAB_SSH_PORT));
    onTestFinished(() => relay.close());
    const world = keptWorld({ backend: () => sshLab({ port: relay.port }) });
    const job = await detachIn(world, WHEN_TOLD);
    const waiting = waitForJob(job, world.options);
    await until(() => expect(auditOf(world).at(-1).tool).toBe('wait'));
    relay.cut();
    writeFileSync(join(world.folder, 'go'), '');
    expect((await waiting).ending).toEqual({ status: 'exited', exitCode: 7 });
  });
});

describeWith(['ssh', 'bubblewrap'], 'a sandbox over SSH', () => {
  function confinedWorld() {
    const lab = sshLab();
    return keptWorld({ backend: () => ({ ...lab, backend: { ...lab.backend, sandbox: 'required' } }) });
  }

  test("keeps a session's files there until it is stopped", async () => {
    const world = confinedWorld();
    const sandbox = await world.open({ session: 'work' });
    await sandbox.exec('echo kept >/tmp/file').finally(() => sandbox.close());
    const folder = join(sandbox.info.home, '.cordon/remote', sandbox.info.id);
    expect(readFileSync(join(folder, 'tmp/file'), 'utf8')).toBe('kept\n');
    await stopSession('work', world.options);
    expect(existsSync(folder)).toBe(false);
  });

  test('has a detached command held from here, and says what that needs', async () => {
    const world = confinedWorld();
    const { stdout, stderr } = await world.cordon(['exec', '--detach', WHEN_TOLD]);
    expect(stderr).toContain('lost if this machine sleeps');
    writeFileSync(join(world.folder, 'go'), '');
    expect((await waitForJob(stdout.trim(), world.options)).ending).toEqual({ status: 'exited', exitCode: 7 });
    expect(await textOf(world, stdout.trim())).toBe('done\n');
  });
});
