import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { openSandbox } from '../../../src/runtime/index.ts';
import { processesOf } from '../../../src/sandbox/processes/processes.ts';
import { describeWith } from '../../support/needs.ts';
import { world } from '../../support/world.ts';
import { outputUntil } from './targets.ts';

const TOOLS = 'sh bash cat dd head sed grep rm mkdir mkfifo setsid sleep base64 fold uname stty tty readlink'.split(
  ' ',
);

/** A sandbox whose PATH has no `script`. */
async function sandboxWith(...programs) {
  const { path, env, workspace } = world({ config: { backends: { local: { sandbox: 'off' } } } });
  mkdirSync(path('~/bin'));
  for (const name of [...TOOLS, ...programs]) {
    const real = execFileSync('sh', ['-c', 'command -v "$0"', name], {
      encoding: 'utf8',
      env: { PATH: '/usr/bin:/bin' },
    });
    symlinkSync(real.trim(), path(`~/bin/${name}`));
  }
  const sandbox = await openSandbox({ env: { ...env, PATH: path('~/bin') }, cwd: workspace });
  onTestFinished(() => sandbox.close());
  return sandbox;
}

describeWith(['/usr/bin/python3'], 'without script', () => {
  test('python gives the terminal, with its size, input and exit code', async () => {
    const sandbox = await sandboxWith('python3');
    const { process } = await processesOf(sandbox).start('stty size; read -r code; exit "$code"', { pty: true });
    expect(await outputUntil(process, '\n')).toBe('40 120\n');
    await process.submit('5');
    expect((await process.wait()).exitCode).toBe(5);
  });
});

test('with neither, the error says what to install', async () => {
  const processes = processesOf(await sandboxWith());
  await expect(processes.start('true', { pty: true })).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringContaining('`python3`'),
  });
  expect(processes.list()).toEqual([]);
});
