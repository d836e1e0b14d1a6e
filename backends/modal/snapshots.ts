// Modal cannot list or tag snapshots, so the host keeps a log of them. It is only ever appended to, because
// several processes may share a session.
import { appendFile, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { codeOf, makePrivateFolder } from '../kit.ts';
import type { ModalApi } from './api.ts';

/**
 * - `awake`: the sandbox was taken into use, so any earlier snapshot is out of date.
 * - `asleep`: the image holds the sandbox's files as Cordon left them.
 * - `exit`: the image is the one that Modal took as the sandbox ended.
 */
export type SessionEntry = { state: 'awake' | 'asleep' | 'exit'; sandbox: string; image: string | undefined };

export class SnapshotLog {
  readonly #folder: string;
  readonly #file: string;

  constructor(stateDir: string) {
    this.#folder = stateDir;
    this.#file = join(stateDir, 'modal');
  }

  async read(): Promise<SessionEntry[]> {
    const text = await readFile(this.#file, 'utf8').catch((error: unknown) => {
      if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return '';
      throw error;
    });
    return [...text.matchAll(/^(awake|asleep|exit) (\S+) (\S*)\.$/gm)].map(([, state, sandbox = '', image]) => ({
      state: state as SessionEntry['state'],
      sandbox,
      image: image || undefined,
    }));
  }

  /** The sandbox that has, or had, the newest files. */
  async latest(): Promise<SessionEntry | undefined> {
    return (await this.read()).findLast(({ state }) => state !== 'exit');
  }

  async add(state: SessionEntry['state'], sandbox: string, image = ''): Promise<void> {
    makePrivateFolder(this.#folder);
    // A line that a full disk cut short lacks its full stop, and the next starts afresh.
    await appendFile(this.#file, `\n${state} ${sandbox} ${image}.`);
  }

  clear(): Promise<void> {
    return rm(this.#file, { force: true });
  }
}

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
export async function deleteSnapshots(api: ModalApi, log: SnapshotLog): Promise<void> {
  const entries = await log.read();
  const images = new Set(entries.map(({ image }) => image));
  const latest = entries.findLast(({ state }) => state !== 'exit');
  if (latest) images.add(await exitSnapshotOf(api, latest.sandbox));
  const deletions = [...images].flatMap((image) =>
    image ? [() => api.find('delete a snapshot', () => api.client.images.delete(image))] : [],
  );
  await new PQueue({ concurrency: DELETES_AT_ONCE }).addAll(deletions);
  await log.clear();
}
