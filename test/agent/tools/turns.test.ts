import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createTools } from '../../../src/agent/tools/registry.ts';
import { openSandbox } from '../../../src/runtime/index.ts';
import { applySteps } from '../../../src/shell/batch.ts';
import { readVersion, writeFile } from '../../../src/shell/files.ts';
import { bareShell } from '../../shell/support.ts';
import { toolBench } from './tool-bench.ts';

const bench = toolBench();
const { call, path, read, write } = bench;
const v4a = (...lines) => ({ mode: 'patch', patch: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n') });
const upper = (name, word) => ({ path: name, old_string: word, new_string: word.toUpperCase() });
const contentsOf = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'utf8')]));

test('patches at once all land, by whatever name they reach the file', async () => {
  write({ f: 'a\nb\nc\nd\n' });
  symlinkSync('f', path('link'));
  symlinkSync('.', path('here'));
  const calls = [upper('f', 'a'), upper('link', 'b'), upper(path('here/f'), 'c'), v4a('*** Update File: ./f\n-d\n+D')];
  expect(await Promise.all(calls.map((args) => call('patch', args)))).toMatchObject(
    calls.map(() => ({ success: true })),
  );
  expect(read('f')).toBe('A\nB\nC\nD\n');
});

test('between two sandboxes, each patch lands whole or is told of a conflict', async () => {
  const other = await openSandbox({ env: bench.world.env, cwd: bench.world.workspace });
  onTestFinished(() => other.close());
  const tools = [bench.tools, createTools(other)];
  for (let round = 0; round < 4; round++) {
    write({ f: 'a\nb\n', g: 'a\nb\n' });
    const names = round % 2 ? ['f', 'g'] : ['f'];
    const patchOf = (word) => v4a(...names.map((name) => `*** Update File: ${path(name)}\n-${word}\n+${word}!`));
    const outcomes = await Promise.all(['a', 'b'].map((word, index) => tools[index].call('patch', patchOf(word))));
    const [a, b] = outcomes.map(({ failed }) => (failed ? '' : '!'));
    expect(a + b).not.toBe('');
    for (const { failed, result } of outcomes) if (failed) expect(result.error).toMatch(/changed meanwhile/);
    for (const name of names) expect(read(name)).toBe(`a${a}\nb${b}\n`);
  }
  expect(readdirSync(path('.'))).toEqual(['f', 'g']);
});

test('a patch that calls one file by two names is refused', async () => {
  write({ f: 'a\nb\n' });
  symlinkSync('f', path('link'));
  const { error } = await call('patch', v4a('*** Update File: f\n-a\n+A', '*** Update File: link\n-b\n+B'));
  expect(error).toMatch(/f and link are one file.*No file was changed/);
  expect(read('f')).toBe('a\nb\n');
});

test('a sandbox that a program has wrapped still takes a patch of several files, all or none', async () => {
  const names = ['exec', 'readFile', 'editFile', 'removeFile'];
  const { info, cwd } = bench.sandbox;
  const calls = Object.fromEntries(names.map((name) => [name, (...args) => bench.sandbox[name](...args)]));
  const tools = createTools({ info, cwd, ...calls });
  write({ a: '1\n', b: '2\n' });
  const changes = ['*** Update File: a\n-1\n+x', '*** Move File: b -> c'];
  expect((await tools.call('patch', v4a(...changes, '*** Add File: ~/.bashrc\n+x'))).failed).toBe(true);
  expect(contentsOf(path('.'))).toEqual({ a: '1\n', b: '2\n' });
  await tools.call('patch', v4a(...changes));
  expect(contentsOf(path('.'))).toEqual({ a: 'x\n', c: '2\n' });
});

describe('at the worst moment', () => {
  /** A shell in which the text `around` runs in place of the first `mv` whose last argument is `./NAME`. */
  async function shellWith(name, around) {
    const bin = `${path('.').slice(0, -2)}-bin`;
    mkdirSync(bin);
    const script = `#!/bin/sh
      PATH=\${PATH#*:}
      for last; do :; done
      [ "$last" = ./${name} ] && mkdir ${bin}/once 2>/dev/null || exec mv "$@"
      ${around}`;
    writeFileSync(join(bin, 'mv'), script, { mode: 0o755 });
    const { shell } = await bareShell({ env: { PATH: `${bin}:${process.env.PATH}` } });
    return { shell, versionOf: async (file) => (await readVersion(shell, path(file), {})).version };
  }
  const content = Buffer.from('patched\n');

  test.each([
    ['is saved in place', { f: 'old\n' }, 'echo saved >f; mv "$@"', ['saved\n']],
    ['is made', {}, 'echo saved >f; mv "$@"', ['saved\n']],
    ['is added to, before and after', { f: 'old\n' }, 'echo 1 >>f; mv "$@"; echo 2 >>f', ['old\n1\n', 'patched\n2\n']],
  ])('a file that %s keeps that change', async (_, files, around, left) => {
    write(files);
    const { shell, versionOf } = await shellWith('f', around);
    const version = files.f ? await versionOf('f') : 'missing';
    const error = await writeFile(shell, path('f'), content, { version }).catch((thrown) => thrown);
    expect(error.code).toBe('CONFLICT');
    expect(Object.values(contentsOf(path('.')))).toEqual(left);
    for (const name of readdirSync(path('.'))) expect(error.message).toContain(path(name));
  });

  test('another Cordon waits for the rename, and is told of the conflict', async () => {
    write({ f: 'old\n' });
    const { shell, versionOf } = await shellWith('f', 'sleep 0.7; mv "$@"');
    const version = await versionOf('f');
    const texts = ['one\n', 'two\n'];
    const ends = await Promise.allSettled(
      texts.map((text) => writeFile(shell, path('f'), Buffer.from(text), { version })),
    );
    expect(texts.filter((_, index) => ends[index].status === 'fulfilled')).toEqual([read('f')]);
  });

  async function batch(name, around, access = {}) {
    write({ a: '1\n', b: '2\n', c: '3\n' });
    chmodSync(path('b'), 0o751);
    symlinkSync('a', path('link'));
    const { shell, versionOf } = await shellWith(name, around);
    const steps = [
      { kind: 'replace', path: path('a'), content, version: await versionOf('a') },
      { kind: 'delete', path: path('link'), version: await versionOf('a') },
      { kind: 'delete', path: path('b'), version: await versionOf('b') },
      { kind: 'move', path: path('c'), to: path('d') },
      { kind: 'create', path: path('empty'), content: Buffer.alloc(0) },
      { kind: 'create', path: path('last'), content: Buffer.from('new\n') },
    ];
    return applySteps(shell, steps, access);
  }
  const before = { a: '1\n', b: '2\n', c: '3\n', link: '1\n' };

  test.each([
    ['its last rename fails', 'last', 'echo "mv: No space left on device" >&2; exit 1', /last: No space left/, {}],
    ['a file to delete is saved', 'a', 'echo saved >b; mv "$@"', /b: it changed/, { b: 'saved\n' }],
    ["a move's new name is taken", 'a', 'echo saved >d; mv "$@"', /c: it changed/, { d: 'saved\n' }],
  ])('a patch of several files is undone, with modes and links, when %s', async (_, name, around, error, saved) => {
    await expect(batch(name, around)).rejects.toThrow(error);
    expect(contentsOf(path('.'))).toEqual({ ...before, ...saved });
    expect([statSync(path('b')).mode & 0o777, lstatSync(path('link')).isSymbolicLink()]).toEqual([0o751, true]);
  });

  test('a patch of several files that is cancelled among its renames is finished', async () => {
    const cancel = new AbortController();
    const applying = batch('a', 'mv "$@"; sleep 0.3', { signal: cancel.signal }).catch(() => {});
    await expect.poll(() => read('a'), { interval: 10 }).toBe('patched\n');
    cancel.abort();
    await applying;
    expect(contentsOf(path('.'))).toEqual({ a: 'patched\n', d: '3\n', empty: '', last: 'new\n' });
  });
});
