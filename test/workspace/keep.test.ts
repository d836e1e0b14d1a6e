import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { KeptFiles } from '../../src/workspace/keep.ts';
import { world } from '../support/world.ts';

function setUp() {
  const it = world({ git: false });
  return { ...it, keptFiles: () => new KeptFiles({ home: it.path('~/.cordon'), root: it.workspace }) };
}

test('every version is kept with its mode, and a kept link is never written through', () => {
  const it = setUp();
  const keptFiles = it.keptFiles();
  expect([keptFiles.keep(it.path('missing')), keptFiles.notice()]).toEqual([undefined, undefined]);
  fs.symlinkSync(it.home, it.path('d'));
  expect(fs.readlinkSync(keptFiles.keep(it.path('d')))).toBe(it.home);
  fs.rmSync(it.path('d'));
  it.write('d/a', 'one');
  fs.chmodSync(it.path('d/a'), 0o640);
  const first = keptFiles.keep(it.path('d/a'));
  it.write('d/a', 'two');
  const second = keptFiles.keep(it.path('d/a'));
  expect([first, second].map((copy) => fs.readFileSync(copy, 'utf8'))).toEqual(['one', 'two']);
  expect([fs.statSync(first).mode & 0o777, fs.existsSync(join(it.home, 'a'))]).toEqual([0o640, false]);
  expect(keptFiles.notice()).toContain(keptFiles.folder);
});

test('a file that cannot be kept is refused by name', () => {
  const it = setUp();
  it.write('a', 'one');
  it.write('~/.cordon/kept', 'in the way');
  expect(() => it.keptFiles().keep(it.path('a'))).toThrow(/\/a was left as it is/);
});

test('copies go after 30 days, and not before', () => {
  const it = setUp();
  it.write('a', 'one');
  const copies = [31, 29].map((days) => {
    const keptFiles = it.keptFiles();
    const copy = keptFiles.keep(it.path('a'));
    const then = new Date(Date.now() - days * 86_400_000);
    fs.utimesSync(keptFiles.folder, then, then);
    return copy;
  });
  it.keptFiles().keep(it.path('a'));
  expect(copies.map(fs.existsSync)).toEqual([false, true]);
});
