import { mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { filterOf, parsePeriod } from '../../../../src/frontends/cli/audit/filter.ts';
import { folder } from '../../../audit/support.ts';

afterEach(() => vi.unstubAllEnvs());

const NOW = new Date(2025, 2, 31, 14).getTime();
const local = (text) => new Date(text).getTime();

test.each([
  ['90m', NOW - 5_400_000, NOW - 5_400_000],
  ['2 hours ago', NOW - 7_200_000, NOW - 7_200_000],
  ['Yesterday', local('2025-03-30T00:00'), local('2025-03-31T00:00') - 1],
  ['2025-03-01', local('2025-03-01T00:00'), local('2025-03-02T00:00') - 1],
  ['2025-03-01 09:30', local('2025-03-01T09:30'), local('2025-03-01T09:31') - 1],
  ['2025-03-01T09:30:05+0200', Date.UTC(2025, 2, 1, 7, 30, 5), Date.UTC(2025, 2, 1, 7, 30, 5, 999)],
  ['2025-03-01T09:30:05.120Z', Date.UTC(2025, 2, 1, 9, 30, 5, 120), Date.UTC(2025, 2, 1, 9, 30, 5, 120)],
])('reads the time %s', (written, start, end) => {
  expect(parsePeriod('--since', written, NOW)).toEqual({ start, end });
});

test.each([
  ...['', '30', '01/02/2025', '2025-02-30', '2025-03-01 25:00', '6mo', 'soon'].map((since) => [
    { since },
    /--since cannot read/,
  ]),
  ...['-1', '1.5', 'ten', ''].map((limit) => [{ limit }, /--limit takes a whole number/]),
  [{ since: '1h', until: '2h' }, /later than --until/],
  [{ path: '~root/.ssh' }, /--path takes a path/],
])('refuses %j', (flags, says) => expect(() => filterOf(flags)).toThrow(says));

test('a path may be relative, and a link also stands for where it leads', () => {
  const home = realpathSync(folder());
  vi.stubEnv('HOME', home);
  mkdirSync(join(home, 'dotfiles'));
  symlinkSync('dotfiles', join(home, '.ssh'));
  expect(filterOf({ path: '~/.ssh' }).paths).toEqual(['~/.ssh', join(home, 'dotfiles')]);
  expect(filterOf({ path: 'a/../no-such' }).paths).toEqual([join(process.cwd(), 'no-such')]);
});
