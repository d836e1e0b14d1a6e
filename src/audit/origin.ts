// Says on whose behalf an action runs. A job, an agent or an MCP call wraps its work in `withOrigin`, and every entry
// begun inside gets those names. They follow the call and not the sandbox, since several agents can share one sandbox.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Origin } from './types.ts';

const current = new AsyncLocalStorage<Origin>();

/** What is not given is inherited, so an agent inside a job keeps the job's name. */
export function withOrigin<Result>(origin: Origin, work: () => Result): Result {
  return current.run({ ...current.getStore(), ...origin }, work);
}

export const currentOrigin = (): Origin => current.getStore() ?? {};
