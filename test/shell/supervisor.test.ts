import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { resolveOnHost } from '../../src/sandbox/host-facts.ts';
import { gatherFacts } from '../../src/shell/facts.ts';
import { describeWith } from '../support/needs.ts';
import { processesRunning, uniqueSleep } from '../support/processes.ts';
import { world } from '../support/world.ts';
import { bareShell } from './support.ts';

const privateFolder = async (run) => (await run('dirname "$(readlink /proc/$$/fd/2)"')).output.trim();

test('a waiting worker that is killed is replaced, and the command runs once', async () => {
  const { run } = await bareShell();
  const dir = await privateFolder(run);
  await run(`(sleep 0.2; kill -KILL "$(cat ${dir}/worker)"; touch killed) &`);
  await expect.poll(() => existsSync(join(process.env.HOME, 'killed'))).toBe(true);
  expect(await run('echo x >> once; cat once')).toMatchObject({ status: 'exited', output: 'x\n' });
});

test('a command that deletes the private folder costs nothing', async () => {
  const { run } = await bareShell();
  const dir = await privateFolder(run);
  expect(await run(`rm -r ${dir}; echo gone`)).toMatchObject({ code: 0, output: 'gone\n' });
  expect(await run('cat', { stdin: Buffer.from('back') })).toMatchObject({ code: 0, output: 'back' });
});

test('closing leaves no process and no folder', async () => {
  const { shell, run } = await bareShell();
  const sleep = uniqueSleep();
  const dir = await privateFolder(run);
  await run(`${sleep} &`);
  await expect.poll(() => processesRunning(sleep)).toHaveLength(1);
  await shell.close();
  expect([processesRunning(sleep), existsSync(dir)]).toEqual([[], false]);
});

test('when the link stalls, the host calls the command lost and the target ends it', async () => {
  let stalled = false;
  const adapt = (channel) => ({
    ...channel,
    stdin: new Writable({ write: (bytes, _, done) => (stalled ? done() : channel.stdin.write(bytes, done)) }),
    destroy() {},
  });
  const { run } = await bareShell({ adapt, leaseSeconds: 4 });
  const sleep = uniqueSleep();
  const running = run(sleep);
  await expect.poll(() => processesRunning(sleep)).toHaveLength(1);
  stalled = true;
  expect((await running).status).toBe('lost');
  await expect.poll(() => processesRunning(sleep)).toEqual([]);
});

test('a variable too long for any program to start is not kept', async () => {
  const { changes } = await (await bareShell()).run('export SMALL=1 BIG=$(seq 50000)');
  expect(changes).toMatchObject({ tooLong: ['BIG'], variables: new Map([['SMALL', '1']]) });
});

test('input that fails stops the command, rather than looking like its end', async () => {
  const { run } = await bareShell();
  async function* stdin() {
    yield Buffer.from('half');
    throw new Error('the disk went away');
  }
  await expect(run('cat && touch complete', { stdin: stdin() })).rejects.toThrow('the disk went away');
  expect(existsSync(join(process.env.HOME, 'complete'))).toBe(false);
});

test('a text link that delivers every message twice runs each command once', async () => {
  let first = true;
  const twice = (channel) => ({
    ...channel,
    stdin: new Writable({
      write(bytes, _, done) {
        channel.stdin.write(first ? bytes : Buffer.concat([bytes, bytes]), done);
        first = false;
      },
    }),
  });
  const { run } = await bareShell({ adapt: twice, textOnly: true });
  await run('echo a >> twice');
  expect((await run('cat >> twice; wc -c < twice', { stdin: Buffer.alloc(1_000_000) })).output.trim()).toBe('1000002');
});

describeWith(['bash'], 'a target like macOS: bash for sh, and no setsid', () => {
  test('commands have a process group of their own, hear SIGINT and can be timed out', async () => {
    const bin = join(process.env.HOME, 'bin');
    mkdirSync(bin);
    for (const name of 'sh bash cat mkdir mkfifo rm sed grep sleep head dd base64 fold'.split(' ')) {
      symlinkSync(execFileSync('which', [name], { encoding: 'utf8' }).trim(), join(bin, name));
    }
    const { run } = await bareShell({ argv: ['bash', '--norc', '--posix'], env: { PATH: bin } });
    const sleep = uniqueSleep();
    expect(await run('read -r _ _ _ _ group _ < /proc/$$/stat; echo $((group - $$))')).toMatchObject({ output: '0\n' });
    expect(await run("sh -c 'kill -INT $$; echo ignored'")).toMatchObject({ code: 130, output: '' });
    expect((await run(`${sleep} & ${sleep}`, { timeoutMs: 300 })).status).toBe('timed_out');
    expect(processesRunning(sleep)).toEqual([]);
  });
});

test('paths resolve as realpath -m has them, on the target and in `cordon check`', async () => {
  const w = world({ files: { 'a/b/f': '', 'new\nline/f': '' } });
  const links = {
    up: '..',
    'a/abs': w.path('new\nline'),
    'a/b/rel': '../../up/project/a',
    dangling: 'nowhere/x',
    odd: 'new\nline',
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, w.path(name));
  const part = fc.constantFrom(
    'a',
    'b',
    'f',
    '..',
    '.',
    '',
    'up',
    'abs',
    'rel',
    'dangling',
    'odd',
    'project',
    'absent',
  );
  const paths = fc
    .sample(fc.array(part, { maxLength: 6 }), { seed: 1, numRuns: 400 })
    .map((parts) => [w.workspace, ...parts].join('/'));
  const expected = execFileSync('realpath', ['-mz', ...paths], { encoding: 'utf8' })
    .split('\0')
    .slice(0, -1);
  const facts = await gatherFacts(
    (await bareShell()).shell,
    { paths, tracked: [], programs: [] },
    { cwd: '/', env: {} },
  );
  expect(paths.map((path) => facts.paths.get(path).real)).toEqual(expected);
  expect(paths.map(resolveOnHost)).toEqual(paths.map((path) => facts.paths.get(path)));
});

test('when background work holds every shell that the target allows, a command fails and does not wait', async () => {
  let spawned = 0;
  const { run } = await bareShell({ adapt: (channel) => (++spawned > 1 ? (channel.destroy() ?? 'busy') : channel) });
  const controller = new AbortController();
  const held = run('sleep 300', { background: true, signal: controller.signal });
  await expect(run('true')).rejects.toThrow('Kill a background process');
  controller.abort();
  await held;
  expect((await run('true')).status).toBe('exited');
});

describeWith(['bash'], 'under bash', () => {
  test('a command that changes nothing sends no state, which would cost three more processes', async () => {
    const { run } = await bareShell();
    expect(await run('/bin/echo hi')).toEqual({ status: 'exited', code: 0, changes: undefined, output: 'hi\n' });
  });
});

for (const argv of [['dash'], ['busybox', 'sh']]) {
  describeWith([argv[0]], argv.join(' '), () => {
    test('many small pieces of input, on several shells at once, all arrive', async () => {
      const { run } = await bareShell({ argv });
      async function* pieces() {
        for (let n = 0; n < 150; n++) yield Buffer.alloc(1000);
      }
      const counts = await Promise.all(Array.from({ length: 6 }, () => run('wc -c', { stdin: pieces() })));
      expect(counts.map(({ output }) => output.trim())).toEqual(Array(6).fill('150000'));
    });
  });
}
