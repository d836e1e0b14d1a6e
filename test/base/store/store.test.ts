import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openStore } from '../../../src/base/store/store.ts';
import { folder } from '../../audit/support.ts';
import { database } from '../../support/database.ts';

function open(home) {
  const store = openStore(home);
  onTestFinished(store.close);
  return store;
}

const refusal = (message) => expect.objectContaining({ code: 'STORE', message: expect.stringMatching(message) });

test('a new store is private, logs ahead, and keeps its id', () => {
  const home = join(folder(), 'profiles', 'work');
  const store = open(home);
  const modes = ['.', 'state.db', 'state.db-wal', 'state.db-shm'].map(
    (name) => statSync(join(home, name)).mode & 0o777,
  );
  expect(modes).toEqual([0o700, 0o600, 0o600, 0o600]);
  expect(store.db.pragma('journal_mode', { simple: true })).toBe('wal');
  expect(open(home).id).toBe(store.id);
  expect(open(folder()).id).not.toBe(store.id);
});

test('each part runs each of its steps once', () => {
  const store = open(folder());
  const steps = ['CREATE TABLE a (n)', 'INSERT INTO a VALUES (1)', 'INSERT INTO a VALUES (2)'];
  store.migrate('a', steps.slice(0, 2));
  store.migrate('b', ['INSERT INTO a VALUES (9)']);
  store.migrate('a', steps);
  store.migrate('a', steps);
  expect(store.db.prepare('SELECT n FROM a').pluck().all()).toEqual([1, 9, 2]);
  expect(() => store.migrate('a', steps.slice(0, 2))).toThrow(refusal(/newer Cordon \(a format 3; this one knows 2/));
});

test('a migration that fails leaves nothing behind', () => {
  const store = open(folder());
  expect(() => store.migrate('a', ['CREATE TABLE a (n)', 'NONSENSE'])).toThrow(refusal(/syntax error/));
  store.migrate('a', ['CREATE TABLE a (n)']);
  expect(store.db.prepare('SELECT count(*) FROM a').pluck().get()).toBe(0);
});

test('opening an up-to-date store does not wait for a writer', () => {
  const home = folder();
  const writer = open(home);
  writer.migrate('a', ['CREATE TABLE a (n)']);
  writer.db.exec('BEGIN IMMEDIATE');
  expect(() => open(home).migrate('a', ['CREATE TABLE a (n)'])).not.toThrow();
});

const withSql = (file, sql) => database(file).exec(sql).close();

test.each([
  { what: 'text', says: /damaged, or is not a database/, spoil: (file) => writeFileSync(file, 'notes\n'.repeat(99)) },
  { what: 'a cut file', says: /damaged/, spoil: (file) => writeFileSync(file, readFileSync(file).subarray(0, 5000)) },
  { what: 'a newer format', says: /newer Cordon/, spoil: (file) => withSql(file, 'PRAGMA user_version = 2') },
  {
    what: "another program's database",
    says: /another program's/,
    spoil: (file) => withSql(file, 'PRAGMA application_id = 0; PRAGMA journal_mode = DELETE'),
  },
])('$what is refused and left as it is', ({ spoil, says }) => {
  const home = folder();
  const file = join(home, 'state.db');
  openStore(home).close();
  spoil(file);
  const before = readFileSync(file);
  expect(() => openStore(home)).toThrow(refusal(says));
  expect(readFileSync(file).equals(before)).toBe(true);
});

test('a file in the place of the home is named as the cause', () => {
  const home = join(folder(), 'home');
  writeFileSync(home, '');
  expect(() => openStore(home)).toThrow(refusal(/a file is in the place of its folder/));
});
