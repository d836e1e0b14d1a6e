import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Keeper } from '../../src/workspace/keep.ts';
import { world } from '../support/world.ts';

function place() {
  const it = world({ git: false });
  return { ...it, keeper: () => new Keeper({ home: it.path('~/.cordon'), root: it.workspace }) };
}

test('every version is kept with its mode, and a kept link is never written through', () => {
  const it = place();
  const keeper = it.keeper();
  expect([keeper.keep(it.path('missing')), keeper.notice()]).toEqual([undefined, undefined]);
  fs.symlinkSync(it.home, it.path('d'));
  expect(fs.readlinkSync(keeper.keep(it.path('d')))).toBe(it.home);
  fs.rmSync(it.path('d'));
  it.write('d/a', 'one');
  fs.chmodSync(it.path('d/a'), 0o640);
  const first = keeper.keep(it.path('d/a'));
  it.write('d/a', 'two');
  const second = keeper.keep(it.path('d/a'));
  expect([first, second].map((copy) => fs.readFileSync(copy, 'utf8'))).toEqual(['one', 'two']);
  expect([fs.statSync(first).mode & 0o777, fs.existsSync(join(it.home, 'a'))]).toEqual([0o640, false]);
  expect(keeper.notice()).toContain(keeper.folder);
});

test('a file that cannot be kept is refused by name', () => {
  const it = place();
  it.write('a', 'one');
  it.write('~/.cordon/kept', 'in the way');
  expect(() => it.keeper().keep(it.path('a'))).toThrow(/\/a was left as it is/);
});

test('copies go after 30 days, and not before', () => {
  const it = place();
  it.write('a', 'one');
  const copies = [31, 29].map((days) => {
    const keeper = it.keeper();
    const copy = keeper.keep(it.path('a'));
    const then = new Date(Date.now() - days * 86_400_000);
    fs.utimesSync(keeper.folder, then, then);
    return copy;
  });
  it.keeper().keep(it.path('a'));
  expect(copies.map(fs.existsSync)).toEqual([false, true]);
});
