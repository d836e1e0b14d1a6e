// What goes wrong around a command, seen as a user sees it: through the sandbox or the command.
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { daemonAt } from './backends/docker/harness.ts';
import { privateDocker } from './lab/private-docker.ts';
import { database } from './support/database.ts';
import { describeWith } from './support/needs.ts';
import { ordinaryWorld } from './support/ordinary-user.ts';
import { processesRunning, uniqueSleep } from './support/processes.ts';
import { auditOf, sandboxIn, UNCONFINED } from './support/sandbox.ts';
import { startSshd } from './support/sshd.ts';
import { CLI, world } from './support/world.ts';

const STORE = '~/.cordon/state.db';
const withSql = (sql) => (file) => database(file).exec(sql).close();

test.each([
  { what: 'read-only', says: 'read-only', spoil: (file) => chmodSync(file, 0o400) },
  { what: 'cut short', says: 'damaged', spoil: (file) => writeFileSync(file, readFileSync(file).subarray(0, 5000)) },
  {
    what: 'overwritten past its first pages',
    says: 'damaged',
    spoil: (file) => writeFileSync(file, readFileSync(file).fill('noise', 3 * 4096)),
  },
  { what: 'of a newer format', says: 'newer Cordon', spoil: withSql('PRAGMA user_version = 2') },
  { what: 'newer in one part', says: 'newer Cordon', spoil: withSql('UPDATE migrations SET version = version + 1') },
])('with a store that is $what, nothing runs and the file is kept', async ({ spoil, says }) => {
  const w = ordinaryWorld({ config: UNCONFINED });
  expect((await w.cordon(['exec', 'true'])).exitCode).toBe(0);
  spoil(w.path(STORE));
  const before = readFileSync(w.path(STORE));
  expect(await w.cordon(['exec', 'touch ran'])).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(says) });
  expect(existsSync(w.path('ran'))).toBe(false);
  expect(readFileSync(w.path(STORE)).equals(before)).toBe(true);
});

describeWith(['bubblewrap'], 'on a full disk', () => {
  test('nothing runs, and all goes on once there is room', async () => {
    const w = world({ files: { '~/disk/.keep': '' } });
    const script = `
      cordon() { "$NODE" "$CLI" "$@"; }
      cordon config set backends.local.sandbox off 2>/dev/null
      cordon exec 'echo before'
      cat /dev/zero >"$CORDON_HOME/filler" 2>/dev/null
      cordon exec 'echo during'; echo $?
      cordon config set terminal.timeout 5; echo $?
      rm "$CORDON_HOME/filler"
      cordon exec 'echo after'
      cordon config get backends.local.sandbox
      cordon audit verify`;
    const disk = ['--dev-bind', '/', '/', '--size', String(2 ** 20), '--tmpfs', w.path('~/disk')];
    const env = { ...w.env, NODE: process.execPath, CLI, CORDON_HOME: w.path('~/disk') };
    const { stdout, stderr } = await execa('bwrap', [...disk, 'sh', '-c', script], {
      env,
      cwd: w.workspace,
      stdin: 'ignore',
    });
    expect(stdout).toMatch(/^before\n125\n125\nafter\noff\nThe chain is intact: 2 entries/);
    expect(stderr.match(/disk is full|free space|no space left/gi), stderr).toHaveLength(2);
  });
});

/** The command is reported and recorded as lost, is ended and not repeated, and the sandbox works again. */
async function survives(w, fault) {
  const sandbox = await sandboxIn(w);
  const sleep = uniqueSleep();
  await sandbox.exec('mkdir sub; cd sub; export KEPT=yes');
  const running = sandbox.exec(`echo x >>ran; ${sleep}`);
  await expect.poll(() => processesRunning(sleep)).toHaveLength(1);
  await fault(sandbox);
  const result = await running;
  expect(result).toMatchObject({ status: 'lost', exitCode: 125 });
  await expect.poll(() => processesRunning(sleep)).toEqual([]);
  expect((await sandbox.exec('cat ran; echo $KEPT')).stdout).toBe('x\nyes\n');
  expect(auditOf(w).find(({ id }) => id === result.auditId).status).toBe('lost');
  await sandbox.close();
}

const onDocker = (host) =>
  world({
    config: { terminal: { backend: 'docker' }, backends: { docker: { image: process.env.LAB_IMAGE_BUSYBOX } } },
    env: { DOCKER_HOST: host },
  });

describeWith(['docker', 'root'], 'in the middle of a command', () => {
  test('its container is removed from outside', () =>
    survives(onDocker(process.env.LAB_DOCKER_HOST), async ({ info }) => {
      const containers = await daemonAt().listContainers();
      const { Id } = containers.find(({ Labels }) => Object.values(Labels).includes(info.id));
      await daemonAt().getContainer(Id).remove({ force: true });
    }));

  test('dockerd is restarted', { timeout: 400_000 }, async () => {
    const lab = await privateDocker();
    await survives(onDocker(lab.host), () => lab.pause().then(lab.resume));
    expect(await daemonAt(lab.host).listContainers({ all: true })).toEqual([]);
  });
});

describeWith(['ssh', 'root'], 'in the middle of a command', () => {
  test('sshd is restarted', async () => {
    const server = await startSshd();
    const w = world({ config: { terminal: { backend: 'ssh' }, backends: { ssh: server.backend } } });
    await survives(w, () => server.stop().then(server.start));
  });
});
