// The built watcher under Cordon: what happens when one of them dies, or when it cannot run.
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { FOLDER } from '../../../../scripts/native.mjs';
import { describeWith } from '../../../support/needs.ts';
import { processesRunning, uniqueSleep } from '../../../support/processes.ts';
import { auditOf, CONFINED, sandboxIn } from '../../../support/sandbox.ts';
import { CLI, world } from '../../../support/world.ts';

const parentOf = (pid) => Number(/PPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
const isWatcher = (pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')[1]?.endsWith('/table');

/** Waits for the process, and gives the watcher and the guard above it. */
async function above(commandLine) {
  await expect.poll(() => processesRunning(commandLine)).toHaveLength(1);
  let watcher = parentOf(processesRunning(commandLine)[0]);
  while (!isWatcher(watcher)) watcher = parentOf(watcher);
  return { watcher, guard: parentOf(watcher) };
}

describeWith(['cc', 'bubblewrap'], 'the watcher under Cordon', () => {
  test.each(['watcher', 'guard'])('killing the %s ends its command, in front or in the background', async (victim) => {
    const here = world({ config: CONFINED });
    const sandbox = await sandboxIn(here);
    const [behind, inFront] = [uniqueSleep(), uniqueSleep()];
    await sandbox.exec(`(env -i setsid ${behind} &)`);
    const running = sandbox.exec(inFront);
    for (const sleep of [inFront, behind]) {
      process.kill((await above(sleep))[victim], 'SIGKILL');
      await expect.poll(() => processesRunning(sleep)).toEqual([]);
    }
    const result = await running;
    expect(result.exitCode).not.toBe(0);
    expect(JSON.stringify(result)).toContain('its watcher was killed');
    await expect.poll(async () => JSON.stringify(await auditOf(here))).toContain('In the background, its watcher was');
    const { auditId } = await sandbox.exec('touch next');
    expect((await auditOf(here)).find(({ id }) => id === auditId).observed.writes).toEqual([here.path('next')]);
  });

  test('killing Cordon ends every process', async () => {
    const sleep = uniqueSleep();
    const cordon = world({ config: CONFINED }).cordon(['exec', `(env -i setsid ${sleep} &); ${uniqueSleep()}`]);
    await above(sleep);
    cordon.kill('SIGKILL');
    await expect.poll(() => processesRunning(sleep)).toEqual([]);
  });

  test('an interrupted call is explained', async () => {
    const sandbox = await sandboxIn(world({ config: CONFINED }));
    const { notices } = await sandbox.exec(`echo "can't create f: Interrupted system call" >&2`);
    expect(notices).toEqual([expect.stringContaining('audit.trace: false')]);
  });

  test('under another watcher a command runs unwatched, and its entry says why', async () => {
    const here = world({ config: CONFINED, files: { '~/table': 'i /**' } });
    const outer = [resolve(`dist/native/cordon-watcher-${process.arch}`), here.path('~/table'), '-'];
    const { stdout } = await execa(
      'sh',
      ['-c', '"$@" 3>/dev/null', '-', ...outer, process.execPath, CLI, 'exec', 'echo hi'],
      {
        cwd: here.workspace,
        env: here.env,
        extendEnv: false,
        input: '\n',
      },
    );
    const [entry] = await auditOf(here);
    expect([stdout, entry.observed]).toEqual(['hi', null]);
    expect(JSON.stringify(entry)).toContain('another program is watching');
  });

  test('with no compiler the build succeeds, commands run unwatched, and no tarball is made', async () => {
    const here = world({ config: CONFINED });
    const copy = join(here.root, 'cordon');
    for (const part of [FOLDER, 'package.json', 'policies']) cpSync(part, join(copy, part), { recursive: true });
    cpSync('dist', join(copy, 'dist'), { recursive: true, filter: (path) => !/native|types|\.cache/.test(path) });
    const node = (args, env) => execa(process.execPath, args, { cwd: copy, env, extendEnv: false, reject: false });
    const build = `console.log(await (await import(${JSON.stringify(resolve('scripts/native.mjs'))})).buildWatcher())`;
    expect(await node(['--input-type=module', '-e', build], { PATH: copy })).toMatchObject({
      exitCode: 0,
      stdout: '[]',
    });
    expect(existsSync(join(copy, `dist/native/cordon-watcher-${process.arch}`))).toBe(false);

    const check = (command) => node([resolve('scripts/check-pack.mjs')], { npm_command: command });
    expect(await check('install')).toMatchObject({ exitCode: 0, stderr: '' });
    expect(await check('pack')).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('aarch64-linux-gnu-gcc'),
    });

    rmSync(join(copy, 'node_modules'), { recursive: true });
    symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
    const options = { cwd: here.workspace, env: here.env, extendEnv: false, stdin: 'ignore' } as const;
    expect((await execa(process.execPath, [join(copy, 'dist/cordon.cjs'), 'exec', 'echo hi'], options)).stdout).toBe(
      'hi',
    );
    expect(JSON.stringify(await auditOf(here))).toContain('no C compiler');
  });
});
