import { messageOf } from '../../base/errors.ts';
import { refuseHomeAsWorkspace } from '../../base/host/user-settings.ts';
import type { Settings } from '../../config/settings.ts';
import { compilePolicy } from '../../policy/compile.ts';
import type { SandboxDeps } from '../../sandbox/deps.ts';
import { hostOf, openHostGate } from '../../sandbox/host-gate.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { Sandbox } from '../../sandbox/types.ts';
import { checkpointHost } from '../checkpoints/host-checkpoints.ts';
import { type CopyParts, finishReturns, type Synced, WorkspaceCopy } from './copy.ts';
import { fill } from './fill.ts';
import { type Snapshot, takeSnapshot } from './snapshot.ts';

export { type CopiedOut, clearResults, copyIn, copyOut } from '../transfer/artifacts.ts';
export { savePatch } from './patch.ts';
export type { Snapshot, Synced };

type CopyOptions = {
  snapshot?: Snapshot | undefined;
  visiting?: boolean | undefined;
  signal?: AbortSignal | undefined;
  onProgress?: ((text: string) => void) | undefined;
};

const copies = new WeakMap<Sandbox, WorkspaceCopy>();

/** Packs the workspace once, for any number of throwaway sandboxes. Close it after them. */
export async function packWorkspace(settings: Settings): Promise<Snapshot> {
  refuseHomeAsWorkspace(settings, settings.backend.name);
  return takeSnapshot(await hostOf(settings, compilePolicy(settings.policy)));
}

async function fillOnce(
  sandbox: InternalSandbox,
  { settings }: SandboxDeps,
  { snapshot: given, signal }: CopyOptions,
): Promise<void> {
  if (sandbox.resumed) return;
  if (given) return fill(sandbox, given, signal);
  const snapshot = await packWorkspace(settings);
  await fill(sandbox, snapshot, signal).finally(snapshot.close);
  for (const text of snapshot.notices) sandbox.notice(text);
}

async function partsOf(sandbox: InternalSandbox, deps: SandboxDeps): Promise<CopyParts> {
  const { settings, policy, stateDir } = deps;
  const [host, gate] = await Promise.all([hostOf(settings, policy), openHostGate(deps, sandbox.info)]);
  const beforeApply = async (paths: string[]) => {
    if (deps.checkpoints)
      await checkpointHost(sandbox, host, `bringing back changes from ${sandbox.info.backend}`, paths).then(
        () => {},
        (error: unknown) => sandbox.notice(`These changes cannot be undone. ${messageOf(error)}`),
      );
  };
  return { sandbox, host, gate, stateDir, beforeApply };
}

/** For any sandbox of the workspace, before it is used. What cannot be finished is named, and waits for the next. */
export async function finishEarlierReturns(sandbox: InternalSandbox, deps: SandboxDeps): Promise<void> {
  try {
    await finishReturns(await partsOf(sandbox, deps));
  } catch (error) {
    sandbox.notice(`Could not look for changes that earlier sandboxes left. ${messageOf(error)}`);
  }
}

async function keepInStep(
  sandbox: InternalSandbox,
  deps: SandboxDeps,
  { signal, visiting }: CopyOptions,
): Promise<void> {
  refuseHomeAsWorkspace(deps.settings, deps.settings.backend.name);
  const copy = new WorkspaceCopy(await partsOf(sandbox, deps));
  // A look at a detached job must not change the files under it.
  if (visiting && !sandbox.resumed) return;
  if (!visiting) await copy.open(signal);
  copies.set(sandbox, copy);
  sandbox.beforeClose(async () => {
    for (const text of (await copy.sync({ isClosing: true })).notices) sandbox.notice(text);
  });
}

/** Fills a sandbox whose workspace is a copy. When that fails, the sandbox is closed. */
export async function attachCopy(sandbox: InternalSandbox, deps: SandboxDeps, options: CopyOptions): Promise<void> {
  if (!options.visiting && !sandbox.resumed) options.onProgress?.('Copying the workspace');
  try {
    await (deps.throwaway ? fillOnce : keepInStep)(sandbox, deps, options);
  } catch (error) {
    await sandbox.close().catch(() => {});
    throw error;
  }
}

/** Brings the sandbox's changes back and sends the host's. Undefined where the workspace is no copy, or a throwaway. */
export async function syncWorkspace(sandbox: Sandbox, signal?: AbortSignal): Promise<Synced | undefined> {
  return copies.get(sandbox)?.sync({ signal });
}

/** Closes a visit to a session that is about to be removed, with all of its work brought back, saved or named. */
export function closeForGood(sandbox: InternalSandbox): Promise<void> {
  copies.get(sandbox)?.endOnClosing();
  return sandbox.close();
}
