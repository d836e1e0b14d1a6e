// What has already been recorded of each detached command. It is a part of its own, so that an earlier Cordon which
// still holds a detached command can go on using its table.
import type { Store } from '../../base/store/store.ts';

const MIGRATIONS = [
  `CREATE TABLE detached_findings (
     job TEXT NOT NULL,
     hash TEXT NOT NULL, -- of something that the watcher reported, and that is in the audit
     PRIMARY KEY (job, hash)
   ) STRICT;`,
  `CREATE TABLE detached_key_listings (
     job TEXT PRIMARY KEY,
     baseline TEXT NOT NULL -- JSON: the names, sizes and times in the key stores when the job started
   ) STRICT;`,
];

export const migrateFindings = (store: Store): void => store.migrate('detached-findings', MIGRATIONS);
