import { expect, test } from 'vitest';
import { openStore } from '../../../src/base/store/store.ts';
import { recordUsage } from '../../../src/model/usage-log.ts';
import { modelServer } from '../../support/model-server.ts';
import { world } from '../../support/world.ts';

test('tokens are shown by role and model, cached ones apart, with a cost where there is a price', async () => {
  const server = await modelServer([{ text: 'Hi', usage: { input: 3_000_000, cached: 2_000_000, output: 500_000 } }]);
  const project = world({
    config: { ...server.config(), prices: { scripted: { input: 2, cached_input: 0.5, output: 10 } } },
  });
  expect(await project.cordon(['usage'])).toMatchObject({
    exitCode: 0,
    stdout: '',
    stderr: expect.stringMatching(/yet/),
  });

  const store = openStore(project.path('~/.cordon'));
  const usage = { inputTokens: 7, cachedTokens: 0, outputTokens: 1, estimated: false };
  for (let count = 0; count < 2; count++) recordUsage(store, { role: 'approval', model: 'small', usage });
  store.db.exec("UPDATE usage SET time = '2020-01-01T00:00:00.000Z'");
  store.close();
  await project.cordon(['run', 'hi']);

  const rows = (await project.cordon(['usage'])).stdout.trim().split('\n');
  expect(rows.map((row) => row.split(/ {2,}/))).toEqual([
    ['ROLE', 'MODEL', 'REQUESTS', 'UNCACHED IN', 'CACHED IN', 'OUT', 'COST'],
    ['main', 'scripted', '1', '1,000,000', '2,000,000', '500,000', '8.0000'],
    ['approval', 'small', '2', '14', '0', '2', 'no price'],
    ['total', '3', '1,000,014', '2,000,000', '500,002', '8.0000+'],
  ]);
  expect(JSON.parse((await project.cordon(['usage', '--since', '7d', '--json'])).stdout)).toEqual({
    role: 'main',
    model: 'scripted',
    requests: 1,
    inputTokens: 3_000_000,
    cachedTokens: 2_000_000,
    outputTokens: 500_000,
    estimated: false,
    cost: 8,
  });
});

test('counts that a server did not give are marked as estimates, wherever they are shown', async () => {
  const server = await modelServer([{ text: 'Hi', usage: null }, 'Hi']);
  const project = world({ config: { ...server.config(), prices: { scripted: { input: 2, output: 10 } } } });
  const guessed = await project.cordon(['run', '--json', 'hi']);
  expect(JSON.parse(guessed.stdout).usage).toMatchObject({ estimated: true, byRole: { main: { estimated: true } } });
  expect(guessed.stderr).toMatch(/1 turn, about [\d,]+ tokens in/);
  expect(JSON.parse((await project.cordon(['run', '--json', 'hi'])).stdout).usage.estimated).toBe(false);

  expect((await project.cordon(['usage'])).stdout).toMatch(/scripted +2 +~[\d,]+ +0 +~\d+ +~0\.\d+\n~ has estimates/);
  expect(JSON.parse((await project.cordon(['usage', '--json'])).stdout).estimated).toBe(true);
});
