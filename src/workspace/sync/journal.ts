// A return is written down as it happens: what is expected, each file as it arrives, and that the transfer was whole.
// The files wait beside the journal until they are applied. A sandbox does not outlive a Cordon that is killed, so this
// is then the only copy of its work, and the next run in the workspace finishes the return from it. The writer holds a
// lock, which the system frees at its death: a journal whose lock can be had is abandoned.
import { randomBytes } from 'node:crypto';
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import { sha256 } from '../../base/sha256.ts';
import { withLock } from '../../base/store/lock.ts';
import type { HostWorkspace } from '../../sandbox/host-gate.ts';
import type { ReceivedEntry } from '../transfer/unpack.ts';
import type { FileVersion } from '../types.ts';
import { stagingIn } from './changes.ts';
import { journalFolder } from './journal-folder.ts';

export type ReturnPlan = {
  sandbox: { id: string; backend: string; session: string | null };
  wanted: string[];
  removed: string[];
  /** The versions that both sides last had, of those paths. */
  base: [string, FileVersion][];
};

export type Journal = { staging: string; onArrival(arrival: ReceivedEntry): void; markWhole(): void };

export type Abandoned = ReturnPlan & {
  /** Those that have not been moved into place. */
  waiting: ReceivedEntry[];
  neverArrived: string[];
  isWhole: boolean;
};

const FORMAT = 1;
const JOURNAL = 'journal';
const STAGING = 'files';
const WHOLE = 'whole';

const prefixOf = ({ workspace }: HostWorkspace): string => `${sha256(workspace).slice(0, 16)}-`;

function discard(folder: string): void {
  rmSync(join(folder, JOURNAL), { force: true });
  rmSync(folder, { recursive: true, force: true });
}

/** The journal is discarded once `work` has succeeded, and otherwise left for the next run. */
export function withJournal<Result>(
  host: HostWorkspace,
  plan: ReturnPlan,
  work: (journal: Journal) => Promise<Result>,
) {
  const folder = join(journalFolder(host.home), `${prefixOf(host)}${Date.now()}-${randomBytes(4).toString('hex')}`);
  const write = (entry: unknown): void => appendFileSync(join(folder, JOURNAL), `${JSON.stringify(entry)}\n`);
  return withLock(join(folder, 'lock'), async () => {
    write({ format: FORMAT, ...plan });
    const result = await work({ staging: stagingIn(folder, STAGING), onArrival: write, markWhole: () => write(WHOLE) });
    discard(folder);
    return result;
  });
}

function read(folder: string): Abandoned | undefined {
  const file = join(folder, JOURNAL);
  // What follows the last line break was cut short.
  const [first, ...rest] = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
  if (first === undefined) return undefined;
  const { format, ...plan }: ReturnPlan & { format: number } = JSON.parse(first);
  if (format > FORMAT) throw new CordonError('STORE', 'It was written by a newer Cordon. Upgrade Cordon.');
  const entries = rest.map((line): ReceivedEntry | typeof WHOLE => JSON.parse(line));
  const arrivals = entries
    .filter((entry) => entry !== WHOLE)
    // Cordon's home may have been moved.
    .map((it) => (it.kind === 'file' ? { ...it, staged: join(folder, STAGING, basename(it.staged)) } : it));
  const arrived = new Set(arrivals.map(({ path }) => path));
  return {
    ...plan,
    waiting: arrivals.filter((arrival) => arrival.kind !== 'file' || existsSync(arrival.staged)),
    neverArrived: plan.wanted.filter((path) => !arrived.has(path)),
    isWhole: entries.includes(WHOLE),
  };
}

/** Hands `finish` this workspace's abandoned returns, oldest first. One that it fails on is named, and stays. */
export async function finishAbandoned(
  host: HostWorkspace,
  finish: (abandoned: Abandoned) => Promise<void>,
  notice: (text: string) => void,
): Promise<void> {
  const names = existsSync(journalFolder(host.home)) ? readdirSync(journalFolder(host.home)) : [];
  for (const name of names.filter((each) => each.startsWith(prefixOf(host))).sort()) {
    const folder = join(journalFolder(host.home), name);
    if (!existsSync(join(folder, JOURNAL))) continue;
    const work = async (): Promise<void> => {
      const abandoned = read(folder);
      if (abandoned) await finish(abandoned);
      discard(folder);
    };
    await withLock(join(folder, 'lock'), work, AbortSignal.abort()).catch((error: unknown) => {
      if (codeOf(error) === 'CANCELLED' || !existsSync(join(folder, JOURNAL))) return;
      notice(`Changes from an earlier sandbox wait in ${folder}, and the next run tries again. ${messageOf(error)}`);
    });
  }
}
