import { cpSync, existsSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { CLI, world } from '../../support/world.ts';

test('the compiled form is saved again only by a run that has more to add, and a damaged one is replaced', async () => {
  const w = world();
  // A copy, since other tests write the build's own cache.
  const dist = join(w.root, 'dist');
  for (const name of ['cordon.cjs', 'exec/main.js']) cpSync(join(dirname(CLI), name), join(dist, name));
  cpSync(join(dirname(CLI), '../package.json'), join(w.root, 'package.json'));
  symlinkSync(join(dirname(CLI), '../node_modules'), join(w.root, 'node_modules'));
  const cache = join(dist, 'exec/main.exec.cache');
  const options = { cwd: w.workspace, env: w.env, extendEnv: false, stdin: 'ignore', reject: false };
  const cordon = (...args) => execa(process.execPath, [join(dist, 'cordon.cjs'), ...args], options);
  async function run() {
    expect((await cordon('exec', 'echo hi')).stdout).toBe('hi');
    const { size, mtimeMs } = statSync(cache);
    return { size, mtimeMs };
  }

  await cordon('check', 'ls');
  expect(existsSync(cache)).toBe(false);
  expect((await cordon('exec', 'touch ~/.ssh/config')).exitCode).toBe(126);
  const refused = statSync(cache);
  const first = await run();
  expect(first.size).toBeGreaterThan(refused.size);
  expect(await run()).toEqual(first);
  w.configure({ terminal: { timeout: 60 } });
  const withConfig = await run();
  expect(withConfig.size).toBeGreaterThan(first.size);
  expect(await run()).toEqual(withConfig);

  writeFileSync(cache, readFileSync(cache).subarray(0, 5000));
  expect((await run()).size).toBeGreaterThan(first.size);
});
