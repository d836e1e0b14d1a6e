import { CordonError } from '../base/errors.ts';
import { sha256 } from '../base/sha256.ts';
import { storeError } from '../base/store/errors.ts';
import type { Store } from '../base/store/store.ts';
import { quote } from '../base/text/quote.ts';
import type { SessionState, StateChanges } from '../shell/state.ts';

const MIGRATIONS = [
  `CREATE TABLE sessions (
     name TEXT PRIMARY KEY,
     id TEXT NOT NULL,
     backend TEXT NOT NULL,
     workspace TEXT NOT NULL,
     config_file TEXT,
     used_at TEXT NOT NULL,
     target TEXT,
     remote_workspace TEXT, -- where commands work, if that is not the workspace or a copy of it
     policy_hash TEXT,
     cwd TEXT,
     variables TEXT NOT NULL DEFAULT '{}' -- JSON; null is a variable that was unset
   ) STRICT;`,
];

/** Enough to find a session's sandbox again. */
export type SessionOrigin = { backend: string; workspace: string; configFile: string | null };
export type Session = SessionOrigin & { name: string; id: string; usedAt: string } & {
  /** Null until it has started. */
  target: string | null;
  remoteWorkspace: string | null;
};

/** What a session last ran on, and under. */
export type Setting = { target: string; remoteWorkspace: string | null; policyHash: string };

type Row = Session & { cwd: string | null; variables: string };

const COLUMNS = `name, id, backend, workspace, config_file AS configFile, used_at AS usedAt, target,
  remote_workspace AS remoteWorkspace`;

/** The named sessions of one profile, and the shell state of each. */
export class Sessions {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
    store.migrate('sessions', MIGRATIONS);
  }

  list(): Session[] {
    return this.#atomically(() =>
      this.#store.db.prepare<[], Session>(`SELECT ${COLUMNS} FROM sessions ORDER BY name`).all(),
    );
  }

  /** Finds the session or makes it. `cwd` is undefined until a command has moved. */
  enter(
    name: string,
    origin: SessionOrigin,
  ): { id: string; isNew: boolean } & Partial<SessionState> & Pick<SessionState, 'variables'> {
    if (!/^\w[\w.-]{0,62}$/.test(name)) {
      throw new CordonError(
        'INVALID_ARGUMENT',
        `"${name}" cannot name a session. Use up to 63 letters, digits, dots, dashes and underscores.`,
      );
    }
    return this.#atomically(() => {
      const found = this.#row(name);
      if (found) refuseOtherOrigin(found, origin);
      const now = new Date().toISOString();
      // The time keeps a new session apart from what a stopped one of that name may have left.
      const id = found?.id ?? sha256(`${this.#store.id} ${name} ${now}`).slice(0, 12);
      this.#store.db
        .prepare(
          `INSERT INTO sessions (name, id, backend, workspace, config_file, used_at) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT (name) DO UPDATE SET used_at = excluded.used_at, config_file = excluded.config_file`,
        )
        .run(name, id, origin.backend, origin.workspace, origin.configFile, now);
      return { id, isNew: !found, ...(found?.cwd ? { cwd: found.cwd } : {}), variables: variablesOf(found) };
    });
  }

  /** Says what has changed since the session's last use. */
  arrive(name: string, { target, remoteWorkspace, policyHash }: Setting): string[] {
    const { db } = this.#store;
    return this.#atomically(() => {
      const last = db
        .prepare<[string], Partial<Setting>>('SELECT target, policy_hash AS policyHash FROM sessions WHERE name = ?')
        .get(name);
      db.prepare('UPDATE sessions SET target = ?, remote_workspace = ?, policy_hash = ? WHERE name = ?').run(
        target,
        remoteWorkspace,
        policyHash,
        name,
      );
      const news: string[] = [];
      if (last?.target && last.target !== target)
        news.push(`The session ${name} last ran on ${last.target}, and now runs on ${target}.`);
      if (last?.policyHash && last.policyHash !== policyHash)
        news.push(`The policy has changed since the session ${name} was last used. The new one applies.`);
      return news;
    });
  }

  /** Only what changed is written, so two processes on one session do not undo each other's work. */
  merge(name: string, { cwd, variables }: Pick<StateChanges, 'cwd' | 'variables'>): void {
    this.#atomically(() => {
      const merged = JSON.stringify(Object.fromEntries([...variablesOf(this.#row(name)), ...variables]));
      this.#store.db
        .prepare('UPDATE sessions SET cwd = coalesce(?, cwd), variables = ? WHERE name = ?')
        .run(cwd ?? null, merged, name);
    });
  }

  forget(name: string): void {
    this.#atomically(() => this.#store.db.prepare('DELETE FROM sessions WHERE name = ?').run(name));
  }

  #row(name: string): Row | undefined {
    return this.#store.db
      .prepare<[string], Row>(`SELECT ${COLUMNS}, cwd, variables FROM sessions WHERE name = ?`)
      .get(name);
  }

  #atomically<Result>(work: () => Result): Result {
    try {
      return this.#store.db.transaction(work).immediate();
    } catch (error) {
      throw error instanceof CordonError ? error : storeError(this.#store.db.name, error);
    }
  }
}

function refuseOtherOrigin(session: Session, origin: SessionOrigin): void {
  const flags = (['backend', 'workspace'] as const)
    .filter((key) => session[key] !== origin[key])
    .map((key) => `--${key} ${quote(session[key])}`);
  if (!flags.length) return;
  throw new CordonError(
    'CONFIG',
    `The session ${session.name} belongs to the backend ${session.backend} and the workspace ${session.workspace}. ` +
      `Use \`${flags.join(' ')}\`, choose another name, or end it with \`cordon stop ${session.name}\`.`,
  );
}

function variablesOf(row: Row | undefined): Map<string, string | null> {
  return new Map(Object.entries<string | null>(JSON.parse(row?.variables ?? '{}')));
}
