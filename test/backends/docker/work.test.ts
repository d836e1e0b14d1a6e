// Through the built command and library, as an ordinary user.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { LIBRARY, ordinaryWorld } from '../../support/ordinary-user.ts';
import { daemonAt, LAB_DOCKER_HOST, LAB_IMAGE } from './harness.ts';

function project({ docker = {}, terminal = {}, files = {} } = {}) {
  return ordinaryWorld({
    config: { terminal: { backend: 'docker', ...terminal }, backends: { docker: { image: LAB_IMAGE, ...docker } } },
    env: { DOCKER_HOST: LAB_DOCKER_HOST },
    files,
  });
}

const containersOf = (w) => daemonAt().listContainers({ all: true, filters: { volume: [w.workspace] } });

const ownersUnder = (folder) => [
  ...new Set(readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)).uid)),
];

describeWith(['docker'], 'work in a container', () => {
  test("I8: the user has a name, a home and an identity, and all that appears is the user's", async () => {
    const w = project({ files: { '.env': 'KEY=1\n', '.env.test': 'one\n' } });
    w.git('add', '.env.test');
    w.git('commit', '-m', 'One');
    const script = `whoami >/dev/null && touch a ~/own && echo two >.env.test && git add a .env.test &&
      git commit -qm Two && git checkout -q HEAD~ -- .env.test && cat .env.test`;
    const { stdout, stderr } = await w.script(`
      import { openSandbox } from '${LIBRARY}';
      const sandbox = await openSandbox({ onApproval: async () => 'once', config: { approvals: { mode: 'manual' } } });
      await sandbox.writeFile('work.sh', ${JSON.stringify(script)});
      const { stdout, stderr } = await sandbox.exec('sh work.sh');
      await sandbox.close();
      process.stdout.write(stdout + stderr);`);
    expect({ stdout, stderr }).toEqual({ stdout: 'one\n', stderr: '' });
    expect(w.git('log', '-1', '--format=%an <%ae> %s')).toBe('Test <test@example.com> Two\n');
    expect(readdirSync(w.workspace).sort()).toEqual(['.env', '.env.test', '.git', 'a', 'work.sh']);
    expect(readdirSync(w.home).sort()).toEqual(['.cordon', '.gitconfig', 'project']);
    expect(ownersUnder(w.home)).toEqual([w.uid]);
    expect(await containersOf(w)).toEqual([]);
  });

  test("shadowed folders and package caches are the container's own, and last from one to the next", async () => {
    const w = project({ docker: { shadow: ['node_modules', 'api/.venv'] }, files: { 'node_modules/host': '' } });
    await w.cordon(['exec', 'touch node_modules/linux api/.venv/python ~/.npm/cached']);
    const { stdout } = await w.cordon(['exec', 'ls node_modules; ls api/.venv; ls ~/.npm']);
    expect(stdout).toBe('linux\npython\ncached\n');
    expect(readdirSync(w.path('node_modules'))).toEqual(['host']);
    expect(readdirSync(w.path('api/.venv'))).toEqual([]);
    expect(existsSync(w.path('~/.npm'))).toBe(false);
    expect(ownersUnder(w.home)).toEqual([w.uid]);
  });

  test('a linked worktree can commit, and cannot prune the others', async () => {
    const w = project();
    w.git('commit', '--allow-empty', '-m', 'One');
    for (const name of ['mine', 'other']) w.git('worktree', 'add', `../${name}`);
    w.write('../mine/work.sh', 'git commit -q --allow-empty -m Two && echo committed; git worktree prune');
    const { stdout } = await w.cordon(['exec', 'sh work.sh'], { cwd: w.path('../mine') });
    expect(stdout).toBe('committed\n');
    expect(w.git('log', '-1', '--format=%s', 'mine')).toBe('Two\n');
    expect(w.git('-C', '../other', 'log', '--format=%s')).toBe('One\n');
  });

  test('the SSH agent and the npm token are there only when lent', async () => {
    const check = `grep -c dummy-token ~/.npmrc; python3 -c '
import os, socket
agent = socket.socket(socket.AF_UNIX)
agent.connect(os.environ["SSH_AUTH_SOCK"])
print(agent.recv(99).decode())'`;
    const outputWith = async (credentials) => {
      const w = project({ terminal: { credentials }, files: { '~/.npmrc': '_authToken=dummy-token\n', check } });
      const agent = createServer((client) => client.end('from the agent')).listen(w.path('~/agent.sock'));
      onTestFinished(() => void agent.close());
      await once(agent, 'listening');
      w.own('~/agent.sock');
      return (await w.cordon(['exec', 'sh check'], { env: { SSH_AUTH_SOCK: w.path('~/agent.sock') } })).stdout;
    };
    expect(await Promise.all([outputWith([]), outputWith(['ssh-agent', 'npm'])])).toEqual([
      '0\n',
      '1\nfrom the agent\n',
    ]);
  });

  test.each([LAB_IMAGE, process.env.LAB_IMAGE_BUSYBOX])(
    'exec passes bytes both ways in %s, and leaves nothing',
    async (image) => {
      const w = project({ docker: { image } });
      const input = randomBytes(3_000_000);
      const { stdout, exitCode } = await w.cordon(['exec', 'cat; exit 3'], { input, encoding: 'buffer' });
      expect([input.equals(stdout), exitCode]).toEqual([true, 3]);
      expect(await containersOf(w)).toEqual([]);
    },
  );

  test("exec reports a command that kills Cordon's shell as lost, and does not repeat it", async () => {
    const w = project({ files: { 'kill.sh': 'echo x >>ran; kill -9 "$1"; sleep 300' } });
    const { stdout } = await w.cordon(['exec', '--json', 'sh kill.sh $PPID']);
    expect(JSON.parse(stdout)).toMatchObject({ status: 'lost', exitCode: 125 });
    expect(w.read('ran')).toBe('x\n');
    expect(await containersOf(w)).toEqual([]);
  });

  test.each([
    ['', 'setsid sleep 300 &'],
    [', with its shell frozen', 'kill -STOP "$1"'],
  ])('L5: the container goes away by itself after Cordon is killed mid-command%s', async (_, first) => {
    const w = project({ files: { 'work.sh': `${first}\ntouch started; sleep 300` } });
    const cordon = w.cordon(['exec', 'sh work.sh $PPID']);
    await expect.poll(() => existsSync(w.path('started')), { timeout: 100_000 }).toBe(true);
    expect(await containersOf(w)).toHaveLength(1);
    cordon.kill('SIGKILL');
    await cordon;
    await expect.poll(() => containersOf(w)).toEqual([]);
  });
});
