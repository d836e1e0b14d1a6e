import type Sqlite from 'better-sqlite3';

/** The build puts better-sqlite3's JavaScript here, since finding its many small files would slow every start. */
export const bundled = undefined as { usesNodeApi: boolean; load(): typeof Sqlite } | undefined;
