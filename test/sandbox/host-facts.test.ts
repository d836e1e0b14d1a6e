import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { world } from '../support/world.ts';

test('`cordon check` knows whether git tracks a .env that would be written', async () => {
  const { cordon, path, home } = world({
    config: { backends: { local: { sandbox: 'off' } } },
    files: { 'app/.env': 'A=1\n', 'other/.env': 'A=1\n' },
  });
  const options = { cwd: path('.'), env: { PATH: process.env.PATH, HOME: home } };
  execFileSync('git', ['init', '-q'], options);
  execFileSync('git', ['add', 'app/.env'], options);
  const check = async (file: string) => (await cordon(['check', '--json', `echo A=2 > ${file}`])).stdout;
  expect(await check('app/.env')).toContain('tracked-env');
  expect(await check('other/.env')).not.toContain('tracked-env');
});
