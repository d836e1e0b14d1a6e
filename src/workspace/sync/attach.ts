import { messageOf } from '../../base/errors.ts';
import { refuseHomeAsWorkspace } from '../../base/host/user-settings.ts';
import type { Settings } from '../../config/settings.ts';
import { compilePolicy } from '../../policy/compile.ts';
import { hostOf, openHostGate } from '../../sandbox/host-gate.ts';
import type { Door } from '../../sandbox/sandbox.ts';
import type { Sandbox } from '../../sandbox/types.ts';
import type { Wiring } from '../../sandbox/wiring.ts';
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

async function fillOnce(door: Door, { settings }: Wiring, { snapshot: given, signal }: CopyOptions): Promise<void> {
  if (door.resumed) return;
  if (given) return fill(door, given, signal);
  const snapshot = await packWorkspace(settings);
  await fill(door, snapshot, signal).finally(snapshot.close);
  for (const text of snapshot.notices) door.notice(text);
}

async function partsOf(door: Door, wiring: Wiring): Promise<CopyParts> {
  const { settings, policy, stateDir } = wiring;
  const [host, gate] = await Promise.all([hostOf(settings, policy), openHostGate(wiring, door.info)]);
  const beforeApply = async (paths: string[]) => {
    if (wiring.checkpoints)
      await checkpointHost(door, host, `bringing back changes from ${door.info.backend}`, paths).then(
        () => {},
        (error: unknown) => door.notice(`These changes cannot be undone. ${messageOf(error)}`),
      );
  };
  return { door, host, gate, stateDir, beforeApply };
}

/** For any sandbox of the workspace, before it is used. What cannot be finished is named, and waits for the next. */
export async function finishEarlierReturns(door: Door, wiring: Wiring): Promise<void> {
  try {
    await finishReturns(await partsOf(door, wiring));
  } catch (error) {
    door.notice(`Could not look for changes that earlier sandboxes left. ${messageOf(error)}`);
  }
}

async function keepInStep(door: Door, wiring: Wiring, { signal, visiting }: CopyOptions): Promise<void> {
  refuseHomeAsWorkspace(wiring.settings, wiring.settings.backend.name);
  const copy = new WorkspaceCopy(await partsOf(door, wiring));
  // A look at a detached job must not change the files under it.
  if (visiting && !door.resumed) return;
  if (!visiting) await copy.open(signal);
  copies.set(door, copy);
  door.beforeClose(async () => {
    for (const text of (await copy.sync({ isClosing: true })).notices) door.notice(text);
  });
}

/** Fills a sandbox whose workspace is a copy. When that fails, the sandbox is closed. */
export async function attachCopy(door: Door, wiring: Wiring, options: CopyOptions): Promise<void> {
  if (!options.visiting && !door.resumed) options.onProgress?.('Copying the workspace');
  try {
    await (wiring.throwaway ? fillOnce : keepInStep)(door, wiring, options);
  } catch (error) {
    await door.close().catch(() => {});
    throw error;
  }
}

/** Brings the sandbox's changes back and sends the host's. Undefined where the workspace is no copy, or a throwaway. */
export async function syncWorkspace(sandbox: Sandbox, signal?: AbortSignal): Promise<Synced | undefined> {
  return copies.get(sandbox)?.sync({ signal });
}

/** Closes a visit to a session that is about to be removed, with all of its work brought back, saved or named. */
export function closeForGood(door: Door): Promise<void> {
  copies.get(door)?.endOnClosing();
  return door.close();
}
