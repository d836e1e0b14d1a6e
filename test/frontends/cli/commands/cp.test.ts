import { chmodSync, existsSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { copyPaths } from '../../../../src/frontends/cli/commands/cp.ts';
import { project } from '../../../workspace/copying.ts';

const backend = { type: 'local', sandbox: 'off' };

function copying(files) {
  const it = project({ backend, files });
  return { ...it, cp: (...paths) => copyPaths(paths.slice(0, -1), paths.at(-1), it.options) };
}

test.each([
  ['in', '', 'sandbox:'],
  ['out', 'it:', ''],
])('copying %s chooses the destination as cp does', async (_, from, to) => {
  const it = copying({ 'd/a': '1', 'd/e/b': '2', 'there/a': 'old', 'there/other': '3', f: '4' });
  it.write('d/.git/config', '');
  const [{ skipped, files }] = await it.cp(`${from}d`, `${to}new`);
  expect([files, skipped]).toEqual([2, [{ path: '.git', why: 'git folders are not copied', failed: false }]]);
  await it.cp(`${from}d/.`, `${to}there`);
  await it.cp(`${from}f`, `${from}d/e`, `${to}made`);
  expect(['new/e/b', 'there/a', 'there/other', 'made/f', 'made/e/b'].map(it.read)).toEqual(['2', '1', '3', '4', '2']);
  expect(readdirSync(it.path('there'))).toEqual(['a', 'e', 'other']);
  await expect(it.cp(`${from}none`, `${to}x`)).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test.each([
  ['in', '', 'sandbox:'],
  ['out', 'sandbox:', ''],
])('copying %s meets the policy on both sides, and goes through no link', async (_, from, to) => {
  const it = copying({ 'd/sub/a': '1', 'rc/.envrc': '', 'there/keep': '' });
  it.write('~/.ssh/id_rsa', 'key');
  it.write('secrets/.env', 'A=1');
  symlinkSync(it.path('~/.ssh'), it.path('there/sub'));
  for (const [source, destination] of [
    [it.path('~/.ssh/id_rsa'), 'x'],
    ['secrets', 'x'],
    ['rc', 'x'],
    ['d/sub/a', it.path('~/.ssh/authorized_keys')],
    ['d/sub/a', 'there/sub'],
  ]) {
    await expect(it.cp(from + source, to + destination)).rejects.toMatchObject({ code: 'BLOCKED' });
  }
  const outcome = await it.cp(`${from}d/.`, `${to}there`).then(JSON.stringify, String);
  expect(outcome).toContain('is in the way');
  expect([existsSync(it.path('x')), readdirSync(it.path('~/.ssh'))]).toEqual([false, ['id_rsa']]);
});

test.each([
  ['in', '', 'sandbox:'],
  ['out', 'sandbox:', ''],
])('copying %s over a private file leaves it private', async (_, from, to) => {
  const modes = { 'there/own': 0o600, 'there/group': 0o640, 'there/open': 0o644 };
  const paths = Object.keys(modes);
  const it = copying({ 'd/own': 'new', 'd/group': 'new', 'd/open': 'new' });
  for (const path of paths) {
    it.write(path, 'old');
    chmodSync(it.path(path), modes[path]);
    chmodSync(it.path(path.replace('there', 'd')), 0o644);
  }
  await it.cp(`${from}d/.`, `${to}there`);
  expect(paths.map(it.read)).toEqual(['new', 'new', 'new']);
  expect(paths.map((path) => statSync(it.path(path)).mode & 0o777)).toEqual(Object.values(modes));
});

test.each(['f/a', 'f/deeper/a'])('copying out to %s names the file that is in the way', async (to) => {
  const it = copying({ a: '1', f: '2' });
  await expect(it.cp('sandbox:a', to)).rejects.toMatchObject({
    code: 'CONFLICT',
    message: expect.stringContaining(`${it.path('f')} is in the way`),
  });
  expect(it.read('f')).toBe('2');
});

test('the command reports what it did, and exits 126 when blocked', async () => {
  const it = copying({ a: '123' });
  const { stdout } = await it.cordon(['cp', '--json', 'a', 'sandbox:b']);
  expect(JSON.parse(stdout)).toEqual({ destination: it.path('b'), files: 1, bytes: 3, skipped: [] });
  expect((await it.cordon(['cp', 'a', 'sandbox:~/.ssh/a'])).exitCode).toBe(126);
  expect(await it.cordon(['cp', 'a', 'b'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('One side must be'),
  });
});
