import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readFile, readVersion, writeFile } from '../../src/shell/files.ts';
import { world } from '../support/world.ts';
import { bareShell } from './support.ts';

const large = randomBytes(5_000_001);

test('a file of many chunks goes in and comes back, with a version that a write accepts', async () => {
  const [{ shell }, path] = [await bareShell(), world().path('large')];
  await writeFile(shell, path, large, {});
  const { content, version } = await readVersion(shell, path, {});
  expect(content.equals(large)).toBe(true);
  await writeFile(shell, path, Buffer.alloc(0), { version });
  expect(await readFile(shell, path, {})).toHaveLength(0);
});

test('a request that stops reading in the middle of a chunk ends as itself, and the shell goes on', async () => {
  const { shell, channels } = await bareShell();
  const failed = await shell.script('head -c 1000000 >/dev/null; exit 3', { stdin: large, readsAtOnce: true });
  const next = await shell.script('cat', { stdin: Buffer.from('next') });
  expect([failed.code, String(next.stdout), channels.length]).toEqual([3, 'next', 1]);
});

test.runIf(process.platform === 'linux')('a file that claims to be empty is read whole', async () => {
  const { shell } = await bareShell();
  expect(await readFile(shell, '/proc/filesystems', {})).toEqual(readFileSync('/proc/filesystems'));
});
