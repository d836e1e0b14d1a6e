import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { mainCommand, shellCommand } from '../../../backends/modal/scripts.ts';
import { collectGarbage, listSandboxes, stopSession } from '../../../src/sessions/sessions.ts';
import { describeWith } from '../../support/needs.ts';
import { world } from '../../support/world.ts';
import { MACHINE_NEEDS, TestMachine } from '../shared/cloud/machine.ts';
import { modalLab } from './harness.ts';
import { RESULT } from './sandbox.ts';
import { badGateway, throttled } from './stand-in.ts';

const GONE = /has expired or was removed at Modal, and its files are gone/;

describeWith(MACHINE_NEEDS, 'creating a sandbox at Modal', () => {
  test('throttling is waited out, whether or not it says for how long', async () => {
    const { cloud, open } = await modalLab();
    cloud.fail('SandboxCreateV2', throttled(0.1), { times: 5 });
    cloud.fail('SandboxCreateV2', throttled());
    expect((await (await open()).exec('echo hello')).stdout).toBe('hello\n');
    expect([cloud.count('SandboxCreateV2'), cloud.sandboxes.length]).toEqual([7, 1]);
  });

  test.each([
    { when: 'before the sandbox was made', times: 2, after: false },
    { when: 'after the sandbox was made', times: 1, after: true },
  ])('a bad gateway $when gives one sandbox', async ({ times, after }) => {
    const { cloud, open } = await modalLab();
    cloud.fail('SandboxCreateV2', badGateway(), { times, after });
    const sandbox = await open();
    expect((await sandbox.exec('echo hello')).stdout).toBe('hello\n');
    await sandbox.close();
    expect([cloud.count('SandboxCreateV2'), cloud.sandboxes.length, cloud.running.length]).toEqual([times + 1, 1, 0]);
  });

  test('a create that is never answered leaves nothing', async () => {
    const { cloud, open } = await modalLab();
    cloud.fail('SandboxCreateV2', badGateway(), { after: true });
    cloud.fail('SandboxCreateV2', badGateway(), { times: Number.POSITIVE_INFINITY });
    await expect(open()).rejects.toThrow(/Cannot reach Modal to create a sandbox.*502/);
    expect([cloud.sandboxes.length, cloud.running.length]).toEqual([1, 0]);
  });

  test.each(['ImageJoinStreaming', 'SandboxCreateV2'])('cancelling while %s hangs leaves nothing', async (method) => {
    const { cloud, open } = await modalLab();
    const controller = new AbortController();
    cloud.intercept(method, async (answer) => {
      await answer();
      controller.abort();
      await new Promise(() => {});
    });
    await expect(open({ signal: controller.signal })).rejects.toMatchObject({ code: 'CANCELLED' });
    expect(cloud.running).toEqual([]);
  });

  test('the build of an image is followed again when its stream breaks', async () => {
    const { cloud, open } = await modalLab();
    cloud.fail('ImageJoinStreaming', badGateway());
    await open();
    expect([cloud.count('ImageGetOrCreate'), cloud.sandboxes.length]).toEqual([2, 1]);
  });

  test('an image that cannot be pulled is named', async () => {
    const { cloud, open } = await modalLab({ backend: { image: 'missing:1' } });
    await expect(open()).rejects.toThrow(/could not prepare the image missing:1: .*manifest unknown/);
    expect(cloud.sandboxes).toEqual([]);
  });
});

describeWith(MACHINE_NEEDS, 'sleep and expiry at Modal', () => {
  test('a session sleeps, wakes with its files, folder and variables, and leaves nothing once stopped', async () => {
    const { cloud, visit, options } = await modalLab();
    await visit('work', 'cd /var/tmp; echo one >file; export KEPT=yes');
    expect(cloud.running).toEqual([]);
    expect(await listSandboxes(options)).toMatchObject([{ session: 'work', state: 'stopped' }]);
    expect((await visit('work', 'cat file; echo $KEPT')).stdout).toBe('one\nyes\n');
    expect(cloud.snapshots.map(({ seconds }) => seconds)).toEqual(Array(4).fill(30 * 86_400));
    await stopSession('work', options);
    expect([cloud.running, cloud.snapshots]).toEqual([[], []]);
  });

  test('an idle sandbox sleeps until the next command, and its snapshot goes with it', async () => {
    const { cloud, open } = await modalLab({ config: { terminal: { idle: 1 } } });
    const sandbox = await open();
    await sandbox.exec('cd /var/tmp; echo one >file; export KEPT=yes');
    await expect.poll(() => cloud.running).toEqual([]);
    expect((await sandbox.exec('cat file; echo $KEPT')).stdout).toBe('one\nyes\n');
    await sandbox.close();
    expect([cloud.running, cloud.snapshots]).toEqual([[], []]);
  });

  test('the last of two users puts a session to sleep', async () => {
    const { cloud, open, visit } = await modalLab();
    const first = await open({ session: 'work' });
    await visit('work', 'echo second >/var/tmp/file');
    expect((await first.exec('cat /var/tmp/file')).stdout).toBe('second\n');
    await first.close();
    expect([cloud.sandboxes.length, cloud.running.length]).toEqual([1, 0]);
  });

  test('a session that Modal ends mid-command comes back from its exit snapshot', async () => {
    const { cloud, open } = await modalLab();
    const sandbox = await open({ session: 'work' });
    const onOutput = () => void cloud.running[0]?.end(RESULT.timeout);
    const cutShort = await sandbox.exec('echo new >/var/tmp/file; echo written; sleep 600', { onOutput });
    expect(cutShort.status).toBe('lost');
    const { stdout, notices } = await sandbox.exec('cat /var/tmp/file');
    expect(stdout).toBe('new\n');
    expect(notices.join()).toContain('Modal had stopped the sandbox');
  });

  test("Cordon's own snapshot serves when Modal's fails, but never in place of later work", async () => {
    const { cloud, open, visit } = await modalLab();
    cloud.exitSnapshotsFail = true;
    await visit('work', 'echo old >/var/tmp/file');
    const sandbox = await open({ session: 'work' });
    expect((await sandbox.exec('cat /var/tmp/file; echo new >/var/tmp/file')).stdout).toBe('old\n');
    await cloud.running[0].end(RESULT.timeout);
    await sandbox.close().catch(() => {});
    await expect(open({ session: 'work' })).rejects.toThrow(GONE);
  });

  test('a sandbox is left running when its files cannot be saved', async () => {
    const { cloud, notices, visit } = await modalLab();
    cloud.fail('TaskSnapshotFilesystem', Object.assign(new Error('Too many files'), { code: 9 }));
    await visit('work', 'echo one >/var/tmp/file');
    expect(notices.join()).toMatch(/could not be put to sleep.*Too many files/);
    expect((await visit('work', 'cat /var/tmp/file')).stdout).toBe('one\n');
    expect(cloud.sandboxes).toHaveLength(1);
  });

  test('of two that wake one session at once, neither puts it back to its older files', async () => {
    const { cloud, open, visit } = await modalLab();
    await visit('work', 'echo old >/var/tmp/file');
    let other;
    cloud.intercept('SandboxCreateV2', async (answer) => {
      other = visit('work', 'echo new >/var/tmp/file');
      // Its chance to overtake, which it must not take. A slow machine can hide a fault here, but not make one.
      await Promise.race([other, delay(2000)]);
      return answer();
    });
    const first = await open({ session: 'work' });
    await other;
    expect((await first.exec('cat /var/tmp/file')).stdout).toBe('new\n');
    await first.close();
    expect(cloud.count('SandboxCreateV2')).toBe(2);
    expect(cloud.running).toEqual([]);
  });

  test('an expired session is reported, and is not replaced until it is stopped', async () => {
    const { cloud, open, visit, options } = await modalLab();
    await visit('work', 'echo one >/var/tmp/file');
    await cloud.expireSnapshots();
    for (const _time of [1, 2]) await expect(open({ session: 'work' })).rejects.toThrow(GONE);
    expect(cloud.sandboxes).toHaveLength(1);
    await stopSession('work', options);
    expect((await visit('work', 'ls /var/tmp')).stdout).toBe('');
  });

  test('a sandbox with no name that Modal has ended is reported, not replaced', async () => {
    const { cloud, open } = await modalLab();
    const sandbox = await open();
    const onOutput = () => void cloud.running[0]?.end(RESULT.timeout);
    expect((await sandbox.exec('echo started; sleep 600', { onOutput })).status).toBe('lost');
    await expect(sandbox.exec('true')).rejects.toThrow(GONE);
    await sandbox.close().catch(() => {});
    expect(cloud.sandboxes).toHaveLength(1);
  });
});

describeWith(MACHINE_NEEDS, 'what a killed Cordon leaves at Modal', () => {
  test("ps and gc find it by its tags, on any page, and touch nobody else's", async () => {
    const { cloud, project, open, options } = await modalLab();
    const stranger = world({ env: cloud.env, config: { terminal: { backend: 'modal' } } });
    const cordon = project.cordon(['exec', 'echo started; sleep 600']);
    await new Promise((resolve) => cordon.stdout.once('data', resolve).once('end', resolve));
    cordon.kill('SIGKILL');
    expect((await cordon).stdout, (await cordon).stderr).toBe('started\n');
    const [orphan] = cloud.running;
    await Promise.all([open(), open(), open({ env: stranger.env, cwd: stranger.workspace })]);

    const states = (await listSandboxes(options)).map(({ state }) => state);
    expect(states.sort()).toEqual(['orphaned', 'running', 'running']);
    expect(await collectGarbage(options)).toMatchObject({
      removed: [{ id: orphan.tags['cordon-id'] }],
      complete: true,
    });
    expect(cloud.running).toEqual(cloud.sandboxes.slice(1));
  });

  test('a shell that never gets its script ends, and so does a sandbox with no shell', async ({ onTestFinished }) => {
    const machine = await new TestMachine().start();
    onTestFinished(() => machine.remove());
    const exitOf = (child) => new Promise((resolve) => child.once('exit', resolve));
    await exitOf(machine.spawn(shellCommand(1)));

    const shell = machine.spawn(shellCommand(600));
    shell.stdin.write('\necho ready\n');
    await new Promise((resolve) => shell.stdout.once('data', resolve));
    const main = machine.spawn(mainCommand(1));
    await machine.run(['sleep', '4']);
    expect(main.exitCode).toBeNull();
    shell.stdin.end();
    expect(await exitOf(main)).toBe(0);
  });
});
