import { CordonError, codeOf, messageOf } from '../errors.ts';

const EXPLANATIONS: readonly (readonly [RegExp, string])[] = [
  [/^(SQLITE_FULL|ENOSPC|EDQUOT)/, 'the disk is full. Free some space, then try again.'],
  [
    /^(SQLITE_(READONLY|CANTOPEN|PERM)|EACCES|EPERM|EROFS)/,
    'it or its folder is read-only to this user. Make both writable, or set CORDON_HOME to another folder.',
  ],
  [
    /^SQLITE_(CORRUPT|NOTADB)/,
    'it is damaged, or is not a database. It was left as it is: restore a backup, or move it away to start anew.',
  ],
  [/^SQLITE_(BUSY|LOCKED|PROTOCOL)/, 'another process keeps it locked. Let that process finish, then try again.'],
  [/^SQLITE_IOERR/, 'the disk refused a read or a write. Check that it has free space and is not a network drive.'],
  [/^(EEXIST|ENOTDIR)/, 'a file is in the place of its folder. Move that file, or set CORDON_HOME to another folder.'],
];

/** What SQLite or the file system threw, as an error that names the cause and the fix. */
export function storeError(file: string, cause: unknown): CordonError {
  if (cause instanceof CordonError) return cause;
  const code = codeOf(cause) ?? '';
  const explanation = EXPLANATIONS.find(([codes]) => codes.test(code))?.[1] ?? `${messageOf(cause)}.`;
  return new CordonError('STORE', `Cannot use the store ${file}: ${explanation}`, { cause });
}

/** Runs work on a store, and explains any failure. */
export function guarded<T>(store: { db: { name: string } }, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw storeError(store.db.name, error);
  }
}
