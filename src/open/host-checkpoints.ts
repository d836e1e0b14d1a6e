import { join } from 'node:path';
import { trustedPath } from '../base/host/programs.ts';
import type { Sandbox } from '../sandbox/types.ts';
import { sha256 } from '../sha256.ts';
import { withLock } from '../store/lock.ts';
import { Checkpoints, type Occasion } from '../workspace/checkpoints.ts';
import { runOnHost } from '../workspace/run-on-host.ts';
import type { Host } from '../workspace/types.ts';

/** The sandboxes in which an agent works. What is done there between two turns' checkpoints belongs to a turn. */
export const inTurn = new WeakSet<Sandbox>();

export const occasionIn = (sandbox: Sandbox, reason: string): Occasion => ({
  kind: inTurn.has(sandbox) ? 'step' : 'command',
  reason,
});

export const storeName = (key: string): string => sha256(key).slice(0, 16);

export function withHostCheckpoints<Result>(
  host: Host,
  work: (checkpoints: Checkpoints) => Promise<Result>,
): Promise<Result> {
  const {
    workspace: root,
    env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL },
  } = host;
  const env = { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, PATH: trustedPath(host.env, root) };
  const base = join(host.home, 'checkpoints', storeName(root));
  const checkpoints = new Checkpoints({
    root,
    store: `${base}.git`,
    run: (script, options) => runOnHost('/bin/sh', ['-c', script], { ...options, env }),
    isProtected: (path) => host.isProtected(join(root, path)),
  });
  return withLock(`${base}.lock`, () => work(checkpoints));
}

export const checkpointHost = (sandbox: Sandbox, host: Host, reason: string): Promise<string[]> =>
  withHostCheckpoints(host, (checkpoints) => checkpoints.take(occasionIn(sandbox, reason)));
