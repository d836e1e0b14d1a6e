import { guarded } from './errors.ts';
import type { Store } from './store.ts';

/** All or nothing. It holds the write lock from its first read, so no other process acts on the same rows. */
export function atomically<Result>(store: Store, work: () => Result): Result {
  return guarded(store, () => store.db.transaction(work).immediate());
}
