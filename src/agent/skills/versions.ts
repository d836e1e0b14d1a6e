import { CordonError } from '../../base/errors.ts';
import { sha256 } from '../../base/sha256.ts';
import { guarded } from '../../base/store/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { atomically } from '../../base/store/transaction.ts';
import { plainText } from '../tools/edit/plain-text.ts';
import { listingOf, type SkillFiles } from './folder.ts';

const MIGRATIONS = [
  `CREATE TABLE skill_blobs (hash TEXT PRIMARY KEY, bytes BLOB NOT NULL) STRICT;
   CREATE TABLE skill_versions (
     name TEXT NOT NULL,
     version INTEGER NOT NULL,
     time TEXT NOT NULL,
     note TEXT NOT NULL,
     conversation TEXT,
     files TEXT NOT NULL, -- [[path, hash, executable], …]; empty for a removal
     PRIMARY KEY (name, version)
   ) STRICT;
   CREATE TABLE skill_uses (name TEXT NOT NULL, version INTEGER NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL) STRICT;
   CREATE INDEX skill_uses_by_version ON skill_uses (name, version);`,
];

const ERASED = '[erased]';

/** How a version came about. */
export type VersionCause = { note: string; conversation?: string };
export type SkillVersion = {
  version: number;
  time: string;
  note: string;
  conversationId: string | null;
  uses: number;
  lastUsed: string | null;
};

/** Every state that a skill has had, with its files, and every use of it. */
export class SkillVersions {
  readonly #store: Store;

  constructor(store: Store) {
    store.migrate('skills', MIGRATIONS);
    this.#store = store;
  }

  /** Holds the store's write lock, so that two processes never change one skill at once. */
  exclusively<Result>(work: () => Result): Result {
    return atomically(this.#store, work);
  }

  /** The version that has these files: the latest, or else a new one. */
  record(name: string, files: SkillFiles, { note, conversation }: VersionCause): number {
    const { db } = this.#store;
    const listing = listingOf(files);
    const work = (): number => {
      const latest = db
        .prepare<[string], { version: number; files: string }>(
          'SELECT version, files FROM skill_versions WHERE name = ? ORDER BY version DESC LIMIT 1',
        )
        .get(name);
      if (latest?.files === listing) return latest.version;
      const version = (latest?.version ?? 0) + 1;
      for (const { bytes } of files.values()) this.#keep(bytes);
      db.prepare('INSERT INTO skill_versions VALUES (?, ?, ?, ?, ?, ?)').run(
        name,
        version,
        new Date().toISOString(),
        note,
        conversation,
        listing,
      );
      return version;
    };
    return this.exclusively(work);
  }

  recordUse(name: string, version: number, conversation: string): void {
    const values = [name, version, new Date().toISOString(), conversation];
    guarded(this.#store, () => this.#store.db.prepare('INSERT INTO skill_uses VALUES (?, ?, ?, ?)').run(values));
  }

  history(name: string): SkillVersion[] {
    const sql = `SELECT version, v.time, note, v.conversation AS conversationId,
        count(u.time) AS uses, max(u.time) AS lastUsed
      FROM skill_versions v LEFT JOIN skill_uses u USING (name, version) WHERE name = ? GROUP BY version ORDER BY version`;
    return guarded(this.#store, () => this.#store.db.prepare<[string], SkillVersion>(sql).all(name));
  }

  /** Puts a note in place of these texts in every version of every skill, and gives the skills' names. */
  erase(texts: readonly string[]): string[] {
    const { db } = this.#store;
    const relist = db
      .prepare<object, string>(
        'UPDATE skill_versions SET files = replace(files, @hash, @newHash) WHERE instr(files, @hash) RETURNING name',
      )
      .pluck();
    const eraseIn = (hash: string): string[] => {
      const bytes = db.prepare<[string], Buffer>('SELECT bytes FROM skill_blobs WHERE hash = ?').pluck().get(hash);
      const before = (bytes && plainText(bytes)) ?? '';
      const after = texts.reduce((rest, text) => rest.replaceAll(text, ERASED), before);
      if (after === before) return [];
      db.prepare('DELETE FROM skill_blobs WHERE hash = ?').run(hash);
      return relist.all({ hash, newHash: this.#keep(Buffer.from(after)) });
    };
    const hashes = db.prepare<[], string>('SELECT hash FROM skill_blobs').pluck();
    return this.exclusively(() => [...new Set(hashes.all().flatMap(eraseIn))]);
  }

  filesOf(name: string, version: number): SkillFiles {
    const sql = `SELECT file.value ->> 0 AS path, bytes, file.value ->> 2 AS executable
      FROM skill_versions, json_each(files) file JOIN skill_blobs ON hash = file.value ->> 1 WHERE name = ? AND version = ?`;
    type Row = { path: string; bytes: Buffer; executable: number };
    const rows = guarded(this.#store, () => this.#store.db.prepare<[string, number], Row>(sql).all(name, version));
    if (rows.length > 0)
      return new Map(rows.map(({ path, bytes, executable }) => [path, { bytes, executable: executable === 1 }]));
    throw new CordonError(
      'NOT_FOUND',
      `${name} has no version ${version} with files. See \`cordon skills history ${name}\`.`,
    );
  }

  #keep(bytes: Buffer): string {
    const hash = sha256(bytes);
    this.#store.db.prepare('INSERT OR IGNORE INTO skill_blobs VALUES (?, ?)').run(hash, bytes);
    return hash;
  }
}
