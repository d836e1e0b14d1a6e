import { join } from 'node:path';
import { trustedPath } from '../../base/host/programs.ts';
import { runProgram } from '../../base/host/spawn.ts';
import { sha256 } from '../../base/sha256.ts';
import { withLock } from '../../base/store/lock.ts';
import type { HostDeps } from '../../sandbox/deps.ts';
import type { HostWorkspace } from '../../sandbox/host-gate.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { KeptFiles } from '../keep.ts';
import type { StoreOptions } from './checkpoint-store.ts';
import { type CheckpointCause, Checkpoints, type Taken } from './checkpoints.ts';

/** Quick work shows no progress. */
const QUIET_MS = 1000;

/** What one sandbox remembers between checkpoints. */
export class UndoState {
  /** An agent works here. What is done between two turns' checkpoints then belongs to a turn. */
  inTurn = false;
  turn: Taken | undefined;
  /** The notices and paths that the user has already heard of. */
  readonly told = new Set<string>();
  keptFiles: KeptFiles | undefined;
}

export const causeIn = (sandbox: InternalSandbox, reason: string): CheckpointCause => ({
  kind: sandbox.feature(UndoState).inTurn ? 'step' : 'command',
  reason,
});

export const storeName = (key: string): string => sha256(key).slice(0, 16);

/** Works on one workspace's checkpoints, one process at a time, under the user's limits and with progress. */
export async function withCheckpointsAt<Result>(
  { settings, onProgress }: HostDeps,
  { lock, ...options }: Omit<StoreOptions, 'limits' | 'onProgress'> & { lock: string },
  work: (checkpoints: Checkpoints) => Promise<Result>,
): Promise<Result> {
  let latest = 'Reading the workspace';
  let isShown = false;
  const timer = setInterval(() => {
    isShown = true;
    onProgress?.(latest);
  }, QUIET_MS);
  const hear = (text: string): void => {
    latest = text;
  };
  try {
    return await withLock(lock, () =>
      work(new Checkpoints({ ...options, limits: settings.checkpoints, onProgress: hear })),
    );
  } finally {
    clearInterval(timer);
    if (isShown) onProgress?.('');
  }
}

export function withHostCheckpoints<Result>(
  deps: HostDeps,
  host: HostWorkspace,
  work: (checkpoints: Checkpoints) => Promise<Result>,
): Promise<Result> {
  const {
    workspace: root,
    env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL },
  } = host;
  const env = { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, PATH: trustedPath(host.env, root) };
  const base = join(host.home, 'checkpoints', storeName(root));
  return withCheckpointsAt(
    deps,
    {
      root,
      store: `${base}.git`,
      lock: `${base}.lock`,
      run: (script, options) => runProgram('/bin/sh', ['-c', script], { ...options, env }),
      isProtected: (path) => host.isProtected(join(root, path)),
    },
    work,
  );
}

/** `replaced` are the relative paths that are about to be removed or replaced. An undo restores even the large or ignored. */
export async function checkpointHost(
  sandbox: InternalSandbox,
  host: HostWorkspace,
  reason: string,
  replaced: string[] = [],
): Promise<void> {
  await withHostCheckpoints(sandbox.deps, host, async (checkpoints) => {
    const { lacks } = await checkpoints.take(causeIn(sandbox, reason));
    if (replaced.some(lacks)) await checkpoints.include(replaced);
  });
}
