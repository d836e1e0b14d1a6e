// Apart from the journal, because every run asks, and few need to load the rest.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

/** `home` is Cordon's. */
export const journalFolder = (home: string): string => join(home, 'returning');

export const hasJournals = (home: string): boolean =>
  existsSync(journalFolder(home)) && readdirSync(journalFolder(home)).length > 0;
