import { once } from 'node:events';
import { chmodSync, chownSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { verifyAudit } from '../../src/audit/verify.ts';
import { describeWith } from '../support/needs.ts';
import { audit, folder } from './support.ts';

const built = mkdtempSync(join(tmpdir(), 'cordon-writer-'));
const WRITER = join(built, 'writer.cjs');
const env = { WARM_HOME: built };
const define = { 'import.meta.url': JSON.stringify(import.meta.url) };
beforeAll(() =>
  build({
    entryPoints: ['test/audit/writer.ts'],
    outfile: WRITER,
    bundle: true,
    platform: 'node',
    define,
  }),
);
afterAll(() => rmSync(built, { recursive: true }));

const writer = (home, count, options = {}) =>
  execa(process.execPath, [WRITER, home, String(count)], { env, reject: false, ...options });
const idsOf = ({ stdout }) => stdout.split('\n').filter(Boolean).map(Number);

test('16 processes make one store at once, and share one chain', async () => {
  const home = join(folder(), 'new');
  const writers = Array.from({ length: 16 }, () => writer(home, 25));
  await Promise.all(writers.map((child) => once(child.stderr, 'data')));
  for (const child of writers) child.stdin.end();
  const results = await Promise.all(writers);

  expect(results.map(({ stderr }) => stderr)).toEqual(Array(16).fill('ready'));
  expect(new Set(results.flatMap(idsOf)).size).toBe(400);
  const { store, entries } = audit({ home });
  expect(verifyAudit(store)).toMatchObject({ ok: true, entries: 400, events: 800 });
  expect(new Set(entries().map(({ sandboxId }) => sandboxId))).toEqual(new Set([store.id]));
});

test('every id that a killed process was given is in the record', async () => {
  const home = folder();
  const given = [];
  for (const lines of [1, 7, 40, 150]) {
    const child = writer(home, 1e9, { input: '' });
    let seen = 0;
    child.stdout.on('data', (chunk) => {
      seen += String(chunk).split('\n').length - 1;
      if (seen >= lines) child.kill('SIGKILL');
    });
    const result = await child;
    expect(result.signal).toBe('SIGKILL');
    given.push(...idsOf(result));
  }
  const { store, ids } = audit({ home });
  const kept = new Set(ids());
  expect(given.filter((id) => !kept.has(id))).toEqual([]);
  expect(new Set(given).size).toBe(given.length);
  expect(verifyAudit(store).ok).toBe(true);
});

test.each([
  { what: 'file', mode: 0o400, name: 'state.db' },
  { what: 'folder', mode: 0o500, name: '.' },
])('a read-only $what is refused, and the store is kept', async ({ mode, name }) => {
  const home = folder();
  const options = { input: '', env: { ...env, AS_USER: '65534' } };
  if (process.getuid() === 0) chownSync(home, 65534, 0);
  expect((await writer(home, 1, options)).stdout).toBe('1');
  const before = readFileSync(join(home, 'state.db'));
  chmodSync(join(home, name), mode);
  const result = await writer(home, 1, options);
  chmodSync(home, 0o700);

  expect(result.stderr).toMatch(/STORE: .*state\.db.*read-only/);
  expect(result.stdout).toBe('');
  expect(readFileSync(join(home, 'state.db')).equals(before)).toBe(true);
});

describeWith(['bubblewrap'], 'on a small disk', () => {
  test('a full disk refuses the append, and what was written stays whole', async () => {
    const [disk, copy] = [folder(), folder()];
    const script = '"$1" "$2" "$3" 100000; cp "$3"/state.db "$3"/state.db-wal "$4"';
    const mounts = ['--dev-bind', '/', '/', '--size', String(1 << 20), '--tmpfs', disk];
    const shell = ['sh', '-c', script, 'sh', process.execPath, WRITER, disk, copy];
    const result = await execa('bwrap', [...mounts, ...shell], { env, input: '' });

    expect(result.stderr).toMatch(/STORE: .*the disk is full/);
    expect(idsOf(result).length).toBeGreaterThan(0);
    const { store, ids } = audit({ home: copy });
    expect(ids()).toEqual(idsOf(result));
    expect(verifyAudit(store).ok).toBe(true);
  });
});
