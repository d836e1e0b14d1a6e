import { onTestFinished } from 'vitest';
import { queryAudit } from '../../src/audit/query.ts';
import { openStore } from '../../src/base/store/store.ts';
import { openSandbox } from '../../src/runtime/index.ts';

/** A sandbox in a world (see world.ts), closed when the test ends. */
export async function sandboxIn(world, options = {}) {
  const sandbox = await openSandbox({ env: world.env, cwd: world.workspace, ...options });
  onTestFinished(() => sandbox.close());
  return sandbox;
}

export function auditOf(world, filter = {}) {
  using store = openStore(world.path('~/.cordon'));
  return [...queryAudit(store, filter).entries()];
}

export const UNCONFINED = { backends: { local: { sandbox: 'off' } } };
export const CONFINED = { backends: { local: { sandbox: 'required' } } };
