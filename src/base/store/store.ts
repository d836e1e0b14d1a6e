// Opens `state.db`, the SQLite file in Cordon's home that all its processes share. Each feature owns its tables, and
// brings them up to date with `migrate` when it first uses them.
import { randomUUID } from 'node:crypto';
import { accessSync, closeSync, constants, mkdirSync, openSync } from 'node:fs';
import { join } from 'node:path';
import type Sqlite from 'better-sqlite3';
import { CordonError, codeOf } from '../errors.ts';
import { storeError } from './errors.ts';
import { loadSqlite } from './sqlite.ts';

export type Store = Disposable & {
  db: Sqlite.Database;
  /** Random, and fixed for the life of the file. Sandboxes are labelled with it. */
  id: string;
  /** Runs the SQL steps that this part has not had yet. Released steps never change: add to the end of the list. */
  migrate(part: string, steps: readonly string[]): void;
  close(): void;
};

/** "Crdn". Hermes Agent also has a `state.db`, which must not be written to by mistake. */
const APPLICATION_ID = 0x4372646e;
const FORMAT = 1;
const LOCK_WAIT_MS = 30_000;

export function storeFile(home: string): string {
  return join(home, 'state.db');
}

export function openStore(home: string): Store {
  const file = storeFile(home);
  let db: Sqlite.Database | undefined;
  try {
    createPrivately(home, file);
    db = connect(file, LOCK_WAIT_MS);
    return prepare(db);
  } catch (error) {
    db?.close();
    throw storeError(file, error);
  }
}

function createPrivately(home: string, file: string): void {
  mkdirSync(home, { recursive: true, mode: 0o700 });
  try {
    // Never open a file that exists: closing it would drop every lock that this process has on it.
    closeSync(openSync(file, 'wx', 0o600));
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
    // SQLite would open it read-only, and fail later.
    accessSync(file, constants.R_OK | constants.W_OK);
  }
}

function prepare(db: Sqlite.Database): Store {
  const isNew = formatOf(db) === 0;
  useWriteAheadLog(db);
  // A commit reaches the kernel before it returns, so it outlives the process. Waiting for the disk as well
  // would only add safety against a power cut, and would cost more than the rest of a command.
  db.pragma('synchronous = NORMAL');
  if (isNew) db.transaction(() => formatOf(db) === 0 && initialise(db)).immediate();
  const id = db.prepare<[], string>('SELECT id FROM store').pluck().get();
  if (!id) throw new CordonError('STORE', `The store ${db.name} has lost its id. Restore a backup, or move it away.`);
  const close = (): void => void db.close();
  return { db, id, migrate: (part, steps) => migrate(db, part, steps), close, [Symbol.dispose]: close };
}

/** 0 for an empty file. Throws for one that is not ours to write. */
function formatOf(db: Sqlite.Database): number {
  // One snapshot, since another process may be initialising the file.
  return db.transaction(() => {
    const application = db.pragma('application_id', { simple: true });
    if (application === 0 && !db.prepare('SELECT 1 FROM sqlite_schema').get()) return 0;
    if (application !== APPLICATION_ID) {
      throw new CordonError('STORE', `${db.name} is another program's database. Set CORDON_HOME to another folder.`);
    }
    const format = Number(db.pragma('user_version', { simple: true }));
    if (format > FORMAT) throw tooNew(db, 'format', format, FORMAT);
    return format;
  })();
}

function useWriteAheadLog(db: Sqlite.Database): void {
  const deadline = Date.now() + LOCK_WAIT_MS;
  for (;;) {
    try {
      db.pragma('journal_mode = WAL');
      return;
    } catch (error) {
      // Two processes that switch at once would deadlock, so SQLite fails one of them without waiting.
      if (!codeOf(error)?.startsWith('SQLITE_BUSY') || Date.now() > deadline) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1 + Math.random() * 10);
    }
  }
}

function initialise(db: Sqlite.Database): void {
  db.exec(`
    PRAGMA application_id = ${APPLICATION_ID};
    PRAGMA user_version = ${FORMAT};
    CREATE TABLE store (id TEXT NOT NULL) STRICT;
    CREATE TABLE migrations (part TEXT PRIMARY KEY, version INTEGER NOT NULL) STRICT, WITHOUT ROWID;
  `);
  db.prepare('INSERT INTO store VALUES (?)').run(randomUUID().replaceAll('-', ''));
}

function migrate(db: Sqlite.Database, part: string, steps: readonly string[]): void {
  const pendingSteps = (): readonly string[] => {
    const version =
      db.prepare<[string], number>('SELECT version FROM migrations WHERE part = ?').pluck().get(part) ?? 0;
    if (version > steps.length) throw tooNew(db, `${part} format`, version, steps.length);
    return steps.slice(version);
  };
  try {
    if (pendingSteps().length === 0) return;
    db.transaction(() => {
      // Asked again under the lock: another process may have done them.
      for (const step of pendingSteps()) db.exec(step);
      db.prepare('INSERT OR REPLACE INTO migrations VALUES (?, ?)').run(part, steps.length);
    }).immediate();
  } catch (error) {
    throw storeError(db.name, error);
  }
}

function tooNew(db: Sqlite.Database, what: string, found: number, known: number): CordonError {
  return new CordonError(
    'STORE',
    `The store ${db.name} was written by a newer Cordon (${what} ${found}; this one knows ${known}). ` +
      'Upgrade Cordon, or set CORDON_HOME to another folder.',
  );
}

export function connect(file: string, timeout: number): Sqlite.Database {
  const { Database, nativeBinding } = loadSqlite();
  return new Database(file, { timeout, nativeBinding });
}
