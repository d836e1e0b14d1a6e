import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import Docker from 'dockerode';
import { expect, test } from 'vitest';
import { livenessOf, thisProcess } from '../../src/base/host/liveness.ts';
import { collectGarbage, listSandboxes, stopSession } from '../../src/sessions/sessions.ts';
import { TARGETS, until } from '../sandbox/processes/targets.ts';
import { describeWith } from '../support/needs.ts';
import { processesRunning, uniqueSleep } from '../support/processes.ts';
import { jsonLines } from '../support/world.ts';
import { keptWorld } from './support.ts';

const [LOCAL, CONFINED, DOCKER] = TARGETS;
const states = async ({ options }) => (await listSandboxes(options)).map(({ session, state }) => [session, state]);

const containersOf = (id) =>
  new Docker({ socketPath: process.env.LAB_DOCKER_HOST.replace('unix://', '') }).listContainers({
    all: true,
    filters: { label: [`cordon.id=${id}`] },
  });

async function inSession(world, script, options = {}) {
  await using sandbox = await world.open({ session: 'work', ...options });
  return await sandbox.exec(script);
}

for (const target of TARGETS) {
  describeWith(target.needs, `SIGKILL on ${target.name}`, () => {
    test.each([[[]], [['--session', 'work']]])('no command keeps running, with the flags %j', async (flags) => {
      const world = keptWorld(target);
      const sleep = uniqueSleep();
      const cordon = world.cordon(['exec', ...flags, `setsid ${sleep} & ${sleep}`]);
      await until(() => expect(processesRunning(sleep).length).toBe(2));
      const [{ id }] = await listSandboxes(world.options);
      cordon.kill('SIGKILL');
      await cordon;
      await until(() => expect(processesRunning(sleep).length).toBe(0));
      if (target === DOCKER && !flags.length) await until(async () => expect(await containersOf(id)).toEqual([]));
      expect((await collectGarbage(world.options)).complete).toBe(true);
      expect((await states(world)).map(([name]) => name)).toEqual(flags.slice(1));
      expect(readdirSync(world.path('~/.cordon/owners'))).toEqual([]);
    });
  });
}

for (const target of [CONFINED, DOCKER]) {
  describeWith(target.needs, `sessions on ${target.name}`, () => {
    test('one rests when idle, wakes with its files and state, and is gone once stopped', async () => {
      const world = keptWorld(target, { config: { terminal: { idle: 1 } } });
      await Promise.all([inSession(world, 'echo kept >/tmp/file; cd /tmp'), inSession(world, 'export A=1')]);
      await until(async () => expect(await states(world)).toEqual([['work', 'stopped']]));
      expect((await collectGarbage(world.options)).removed).toEqual([]);
      expect((await world.cordon(['exec', '--session', 'work', 'cat file; echo $A'])).stdout).toBe('kept\n1\n');
      expect((await world.cordon(['stop', 'work'], { cwd: world.home })).exitCode).toBe(0);
      expect(await states(world)).toEqual([]);
      expect((await inSession(world, 'cat /tmp/file')).exitCode).toBe(1);
    });

    test('a changed policy is told, and enforced', async () => {
      const world = keptWorld(target, { files: { 'notes/a': 'old' } });
      await inSession(world, 'true');
      const config = { policy: { write: { deny: ['notes/**'] } } };
      world.write('edit.sh', 'echo new >notes/a');
      const { notices } = await inSession(world, 'sh edit.sh', { config });
      expect(notices.join('\n')).toContain('The policy has changed');
      expect(world.read('notes/a')).toBe('old');
    });
  });
}

describeWith(['docker'], 'gc', () => {
  test("takes what has no owner, and leaves what is in use or another profile's", async () => {
    const [world, other] = [keptWorld(DOCKER), keptWorld(DOCKER)];
    await Promise.all([inSession(world, 'true'), inSession(other, 'true')]);
    const [{ id }] = await listSandboxes(world.options);
    await using live = await world.open();
    // Forgotten while its daemon was out of reach.
    const deaf = { ...world.options, env: { ...world.env, DOCKER_HOST: `unix://${world.root}/no.sock` } };
    await expect(stopSession('work', deaf)).rejects.toThrow('--force');
    await stopSession('work', deaf, true);
    mkdirSync(world.path('~/.cordon/sandboxes/abc123/sealed'), { recursive: true });

    const listed = jsonLines(await world.cordon(['ps', '--json']));
    expect(listed.map((each) => [each.id, each.state])).toEqual([
      [live.info.id, 'running'],
      [id, 'orphaned'],
      ['abc123', 'orphaned'],
    ]);
    const [{ removed }] = jsonLines(await world.cordon(['gc', '--json']));
    expect(removed).toEqual([
      { id, backend: 'it' },
      { id: 'abc123', backend: null },
    ]);
    expect(await states(world)).toEqual([[null, 'running']]);
    expect((await live.exec('true')).notices).toEqual([]);
    expect(await states(other)).toEqual([['work', 'running']]);
  });
});

test('a session that is in use is not stopped under its user', async () => {
  const world = keptWorld(LOCAL);
  await using _door = await world.open({ session: 'work' });
  await expect(stopSession('work', world.options)).rejects.toMatchObject({
    code: 'CONFLICT',
    message: expect.stringContaining(`process ${process.pid}`),
  });
});

test('a session that is used from another project names the flag that reaches it', async () => {
  const world = keptWorld(LOCAL, { files: { '~/other/file': '' } });
  await inSession(world, 'true');
  await expect(inSession(world, 'true', { workspace: world.path('~/other') })).rejects.toThrow(
    `Use \`--workspace ${world.workspace}\``,
  );
});

test('a session whose project was deleted can still be stopped', async () => {
  const world = keptWorld(LOCAL, { files: { '~/gone/file': '' } });
  await inSession(world, 'true', { workspace: world.path('~/gone') });
  const [{ id }] = await listSandboxes(world.options);
  rmSync(world.path('~/gone'), { recursive: true });
  await stopSession('work', world.options);
  expect([await states(world), existsSync(world.path(`~/.cordon/sandboxes/${id}`))]).toEqual([[], false]);
});

test.each(['stop', 'logs', 'wait'])('%s names what it cannot find', async (command) => {
  const { exitCode, stderr } = await keptWorld(LOCAL).cordon([command, 'nope']);
  expect([exitCode, stderr]).toEqual([125, expect.stringContaining('no detached command or session "nope"')]);
});

test.each([
  ['this process', {}, 'alive'],
  ['this process, since the machine was renamed', { host: 'other' }, 'alive'],
  ['an earlier process with this id', { started: '1' }, 'dead'],
  ['one from before a restart', { boot: 'other' }, 'dead'],
  ['one on another machine with this home', { boot: 'other', host: 'other' }, 'unseen'],
  ['one in a container', { namespace: 'other' }, 'unseen'],
])('an owner: %s', (_, change, expected) => expect(livenessOf({ ...thisProcess(), ...change })).toBe(expected));
