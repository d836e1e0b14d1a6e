import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import type { SyncState } from './bring-back.ts';

/** What the host remembers of a copy. */
export type CopyRecord = SyncState & {
  /** Also in a file on the target, so that a sandbox that was replaced is not taken for one that removed every file. */
  token: string;
  isRepository: boolean;
  excludes: string;
  /** The commits that were sent, and the host's HEAD at the time. */
  tips: string[];
  head: string;
  /** Commits that the copy's repositories were given, which no bundle need hold. */
  given: string[];
  /** Each ref that was given, bundled or named, as `refKey` writes it. */
  refs: string[];
  /** What the user has been told is ignored, and so only in the sandbox. */
  named: string[];
  /** Whether all that changed there had come back when the sandbox was last closed, and it has not been used since. */
  isSettled: boolean;
  /** The size and times that each host file had when it was found to match the manifest. */
  stamps: Map<string, string>;
};

const FORMAT = 1;

export const recordFileIn = (stateDir: string): string => join(stateDir, 'copy.json');

export function readRecord(file: string): CopyRecord | undefined {
  try {
    const { format, manifest, held, stamps, ...rest } = JSON.parse(readFileSync(file, 'utf8'));
    if (format > FORMAT) throw new CordonError('STORE', `${file} was written by a newer Cordon. Upgrade Cordon.`);
    const maps = { manifest: new Map(manifest), held: new Map(held), stamps: new Map(stamps) };
    // The first release did not write these.
    return { given: [], refs: [], named: [], isSettled: false, ...rest, ...maps };
  } catch (cause) {
    if (codeOf(cause) === 'ENOENT') return undefined;
    if (cause instanceof CordonError) throw cause;
    const fix = 'Remove it, and the files that differ are then kept in both versions.';
    throw new CordonError('STORE', `Cannot read ${file}: ${messageOf(cause)}. ${fix}`, { cause });
  }
}

export function writeRecord(file: string, record: CopyRecord): void {
  const text = JSON.stringify({ format: FORMAT, ...record }, (_, value: unknown) =>
    value instanceof Map ? [...value] : value,
  );
  writeFileSync(`${file}.new`, text, { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

/** Whether a session's copy may hold something that is nowhere else. */
export function mayHoldWork(stateDir: string): boolean {
  const record = readRecord(recordFileIn(stateDir));
  return record !== undefined && (!record.isSettled || record.named.length > 0);
}
