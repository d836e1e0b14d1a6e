import PQueue from 'p-queue';
import type { ModalApi } from './api.ts';
import type { SessionLedger } from './ledger.ts';

const EXIT_SNAPSHOT_LIMIT_MS = 5 * 60_000;
const DELETES_AT_ONCE = 4;

/** The image that Modal took as a session's sandbox ended. Undefined if it took none, and never will. */
export function exitSnapshotOf(api: ModalApi, sandboxId: string, signal?: AbortSignal): Promise<string | undefined> {
  const fetch = async (): Promise<string | undefined> => {
    const sandbox = await api.client.sandboxes.fromId(sandboxId);
    try {
      return (await sandbox.experimentalGetExitSnapshot({ timeoutMs: EXIT_SNAPSHOT_LIMIT_MS })).imageId;
    } catch (error) {
      if (error instanceof api.sdk.SnapshotCreationError || error instanceof api.sdk.InvalidError) return undefined;
      throw error;
    }
  };
  return api.find("fetch the sandbox's files", fetch, signal);
}

/**
 * Deletes every snapshot of a sandbox that has ended. Older ones are not deleted sooner, because each is stored as
 * a difference from the one before.
 */
export async function deleteSnapshots(api: ModalApi, ledger: SessionLedger): Promise<void> {
  const entries = await ledger.read();
  const images = new Set(entries.map(({ image }) => image));
  const latest = entries.findLast(({ state }) => state !== 'exit');
  if (latest) images.add(await exitSnapshotOf(api, latest.sandbox));
  const deletions = [...images].flatMap((image) =>
    image ? [() => api.find('delete a snapshot', () => api.client.images.delete(image))] : [],
  );
  await new PQueue({ concurrency: DELETES_AT_ONCE }).addAll(deletions);
  await ledger.clear();
}
