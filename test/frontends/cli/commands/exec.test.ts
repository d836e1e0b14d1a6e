import { once } from 'node:events';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { describeWith } from '../../../support/needs.ts';
import { processesRunning, uniqueSleep } from '../../../support/processes.ts';
import { auditOf } from '../../../support/sandbox.ts';
import { quote, terminal } from '../../../support/terminal.ts';
import { CLI, world } from '../../../support/world.ts';

test('bytes and the exit code pass through', async () => {
  const bytes = Buffer.from([97, 255, 0, 98, 10]);
  const { stdout, exitCode } = await world().cordon(['exec', 'cat; exit 7'], { input: bytes, encoding: 'buffer' });
  expect([Buffer.from(stdout), exitCode]).toEqual([bytes, 7]);
});

test("after --, words stay words, Cordon's own flags too", async () => {
  const { stdout } = await world().cordon(['exec', '--json', '--', 'printf', '[%s]', '$HOME; x', '--json', '-p', '--']);
  expect(JSON.parse(stdout)).toMatchObject({ status: 'exited', stdout: '[$HOME; x][--json][-p][--]' });
});

test('a stdin that stays open holds nothing up', async () => {
  expect(await world().cordon(['exec', 'echo done'], { stdin: 'pipe' })).toMatchObject({
    stdout: 'done\n',
    exitCode: 0,
  });
});

test.each([
  { args: ['--timeout', '0.2', 'sleep 300'], exitCode: 124, says: 'Timed out' },
  { args: ['--timeout', 'soon', 'true'], exitCode: 125, says: 'such as 30 or 5m' },
  { args: ['echo', 'hi'], exitCode: 125, says: 'one quoted script' },
  { args: ['ls', '-l'], exitCode: 125, says: "cordon: unknown option '-l'\nGive one quoted script" },
  { args: ['node', '--version'], exitCode: 125, says: 'one quoted script' },
  { args: ['df', '-h'], exitCode: 125, says: 'one quoted script' },
  { args: ['--config', '', 'echo ran'], exitCode: 125, says: 'config file is empty' },
  { args: ['--workspace', '', 'echo ran'], exitCode: 125, says: 'workspace is empty' },
  { args: ['--backend', 'dokcer', 'true'], exitCode: 125, says: 'docker' },
])('$args exits $exitCode', async ({ args, exitCode, says }) => {
  expect(await world().cordon(['exec', ...args])).toMatchObject({
    exitCode,
    stdout: '',
    stderr: expect.stringContaining(says),
  });
});

test('a flag of an unquoted command does not make `cordon check` exit as for allow', async () => {
  expect(await world().cordon(['check', 'shutdown', '-h', 'now'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining("cordon check 'ls"),
  });
  expect(await world().cordon(['check', '--json', '-h'])).toMatchObject({ exitCode: 0, stderr: '' });
});

test.runIf(process.platform === 'linux').each([
  { line: 'cordon exec "echo hi" >/dev/full', says: 'Cannot write the output: ENOSPC' },
  { line: 'cordon exec -- touch "$(printf "a\\377")"', says: 'An argument is not UTF-8' },
  { line: 'mkdir "$(printf "a\\377")" && cd a? && cordon exec true', says: 'has a name that is not UTF-8' },
])('$line fails, and says why', async ({ line, says }) => {
  const { workspace, env } = world();
  const script = `cordon() { ${quote(process.execPath, CLI)} "$@"; }; ${line}`;
  const ran = await execa('sh', ['-c', script], { cwd: workspace, env, extendEnv: false, reject: false, input: '' });
  expect(ran).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(says) });
});

describeWith(['tmux'], 'as a background job of a shell', () => {
  test.runIf(process.platform === 'linux')('typing does not stop it, and after fg it gets the keys', async () => {
    const { workspace, env } = world();
    const screen = await terminal(['bash', '--norc', '-i'], { cwd: workspace, env });
    const script = 'echo run$((1)); until [ -e go ]; do sleep 0.05; done; echo run$((2)); read -r a; echo "got $a"';
    await screen.enter(`${quote(process.execPath, CLI, 'exec', script)} &`);
    await screen.waitFor('run1');
    // While `sleep` has the terminal, the second line waits there to be read.
    await screen.enter('sleep 0.3\ntouch go');
    await screen.waitFor('run2');
    await screen.enter('fg; exit');
    await screen.waitFor('exec', 2);
    await screen.enter('keys');
    expect(await screen.waitFor('got keys')).not.toContain('Stopped');

    expect(await screen.exited()).toBe(0);
  });
});

test('Ctrl-C ends the command, exits 130 and is recorded', async () => {
  const w = world();
  const sleep = uniqueSleep();
  const cordon = w.cordon(['exec', sleep]);
  await expect.poll(() => processesRunning(sleep)).toHaveLength(1);
  cordon.kill('SIGINT');
  expect((await cordon).exitCode).toBe(130);
  expect([processesRunning(sleep), auditOf(w)[0].status]).toEqual([[], 'cancelled']);
});

test('a reader that goes away ends the command, and that is recorded', async () => {
  const w = world();
  const cordon = w.cordon(['exec', 'yes'], { buffer: false });
  await once(cordon.stdout, 'data');
  cordon.stdout.destroy();
  expect((await cordon).exitCode).toBe(141);
  expect(auditOf(w)[0].status).toBe('cancelled');
});

const BACKENDS = {
  bubblewrap: { local: { sandbox: 'required' } },
  docker: { docker: { image: process.env.LAB_IMAGE } },
};

for (const [need, backends] of Object.entries(BACKENDS)) {
  describeWith([need], `blocked writes under ${need}`, () => {
    test('are stopped, said and listed, whether typed or hidden in a script', async () => {
      const [backend] = Object.keys(backends);
      const typed = 'echo key >> ~/.ssh/authorized_keys';
      const w = world({
        config: { terminal: { backend }, backends },
        env: { DOCKER_HOST: process.env.LAB_DOCKER_HOST },
        files: { '~/.ssh/authorized_keys': 'old', '.env': 'old', 'keys.sh': typed, 'env.sh': 'echo B=2 >> .env' },
      });
      expect(await w.cordon(['exec', typed])).toMatchObject({
        exitCode: 126,
        stderr: expect.stringContaining('write-ssh'),
      });
      for (const script of ['keys.sh', 'env.sh']) expect((await w.cordon(['exec', `sh ${script}`])).exitCode).toBe(2);
      expect([w.read('~/.ssh/authorized_keys'), w.read('.env')]).toEqual(['old', 'old']);
      const keys = [w.path('~/.ssh/authorized_keys')];
      expect(auditOf(w, { blocked: true })).toMatchObject([
        { backend, command: typed, blockedBy: 'policy', writes: keys },
        { backend, command: 'sh keys.sh', blockedBy: 'os', writes: keys },
        { backend, command: 'sh env.sh', blockedBy: 'os', writes: [w.path('.env')] },
      ]);
    });
  });
}
