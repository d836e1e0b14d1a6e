import type { Outcome, Status } from '../../audit/types.ts';
import type { ProcessId } from '../../base/host/liveness.ts';
import { guarded } from '../../base/store/errors.ts';
import type { Store } from '../../base/store/store.ts';
import type { KeyBaseline } from '../../sandbox/observe/key-stores.ts';
import { migrateFindings } from './finding-tables.ts';

const MIGRATIONS = [
  `CREATE TABLE detached_jobs (
     id TEXT PRIMARY KEY,
     session TEXT NOT NULL,
     command TEXT NOT NULL, -- redacted, as in the audit
     audit_id INTEGER NOT NULL,
     started_at TEXT NOT NULL,
     target TEXT NOT NULL,
     folder TEXT, -- on the target, for a job that runs by itself
     holder TEXT, -- or else JSON: the process that keeps the sandbox open, and the log in the session's folder
     status TEXT,
     exit_code INTEGER,
     CHECK ((folder IS NULL) != (holder IS NULL))
   ) STRICT;`,
];

export type DetachedEnding = { status: Status; exitCode: number };

/** What keeps a command and its log: a folder on the target, or its owner process, which the store calls `holder`. */
export type DetachedOwner = { folder: string; holder: null } | { folder: null; holder: ProcessId };

export type DetachedCommand = DetachedOwner & {
  id: string;
  session: string;
  command: string;
  auditId: number;
  startedAt: string;
  target: string;
  /** Undefined until somebody has seen it end. */
  ending?: DetachedEnding | undefined;
};

/** Some of a command's output. `from` is past the offset that was asked for when the bytes between are gone. */
export type LogPiece = { ending: DetachedEnding | undefined; from: number; bytes: Buffer };

export type Reported = Pick<Outcome, 'blockedBy' | 'stopped' | 'warnings' | 'observed'>;

export const NOTHING_REPORTED: Reported = { blockedBy: null, stopped: [], warnings: [] };

/** A command wherever it runs. */
export type DetachedHandle = {
  ending(): Promise<DetachedEnding | undefined>;
  /** The ending is as it was before the bytes were read, so an ending and no bytes means that nothing is left. */
  read(offset: number): Promise<LogPiece>;
  /** What the watcher had reported when the ending was last asked for. An owner process records that itself. */
  reported?(): Reported;
  kill(): Promise<void>;
  /** Removes its log. */
  remove(): Promise<void>;
};

/** The first file of a log is kept, and the last two. */
export const LOG_FILE_BYTES = 4 * 1024 * 1024;

type Row = Omit<DetachedCommand, 'holder' | 'ending'> & {
  holder: string | null;
  status: Status | null;
  exitCode: number;
};

/** The detached commands of one profile. */
export class DetachedCommands {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
    store.migrate('detached-jobs', MIGRATIONS);
    migrateFindings(store);
  }

  /** Oldest first. */
  list(): DetachedCommand[] {
    const select = `SELECT id, session, command, audit_id AS auditId, started_at AS startedAt, target, folder, holder,
      status, exit_code AS exitCode FROM detached_jobs ORDER BY audit_id`;
    return guarded(this.#store, () => this.#store.db.prepare<[], Row>(select).all()).map(
      ({ holder, status, exitCode, ...job }) => ({
        ...job,
        holder: JSON.parse(holder ?? 'null'),
        ending: status ? { status, exitCode } : undefined,
      }),
    );
  }

  add({ id, session, command, auditId, startedAt, target, folder, holder }: DetachedCommand): void {
    const values = [id, session, command, auditId, startedAt, target, folder, holder && JSON.stringify(holder)];
    this.#run('INSERT INTO detached_jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)', ...values);
  }

  /** The first to report is believed. */
  settle(id: string, { status, exitCode }: DetachedEnding): void {
    this.#run(
      'UPDATE detached_jobs SET status = ?, exit_code = ? WHERE id = ? AND status IS NULL',
      status,
      exitCode,
      id,
    );
  }

  /** Gives those of these findings that nobody had claimed. The caller must record them, or release them. */
  claim(id: string, hashes: string[]): Set<string> {
    const insert = 'INSERT OR IGNORE INTO detached_findings SELECT ?, value FROM json_each(?) RETURNING hash';
    return this.#column(insert, id, JSON.stringify(hashes));
  }

  claimed(id: string): Set<string> {
    return this.#column('SELECT hash FROM detached_findings WHERE job = ?', id);
  }

  release(id: string, hashes: Iterable<string>): void {
    for (const hash of hashes) this.#run('DELETE FROM detached_findings WHERE job = ? AND hash = ?', id, hash);
  }

  /** The key stores as the command found them. The first to be given is kept. */
  keyBaseline(id: string, now: KeyBaseline): KeyBaseline {
    const [kept] = this.#column('SELECT baseline FROM detached_key_listings WHERE job = ?', id);
    if (kept) return JSON.parse(kept);
    const insert = 'INSERT OR IGNORE INTO detached_key_listings SELECT id, ? FROM detached_jobs WHERE id = ?';
    this.#run(insert, JSON.stringify(now), id);
    return now;
  }

  forget(id: string): void {
    this.#run('DELETE FROM detached_key_listings WHERE job = ?', id);
    this.#run('DELETE FROM detached_findings WHERE job = ?', id);
    this.#run('DELETE FROM detached_jobs WHERE id = ?', id);
  }

  #column(sql: string, ...values: string[]): Set<string> {
    return new Set(
      guarded(this.#store, () =>
        this.#store.db
          .prepare<string[], string>(sql)
          .pluck()
          .all(...values),
      ),
    );
  }

  #run(sql: string, ...values: unknown[]): void {
    guarded(this.#store, () => this.#store.db.prepare(sql).run(...values));
  }
}
