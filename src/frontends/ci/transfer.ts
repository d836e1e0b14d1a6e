import { join } from 'node:path';
import { counted } from '../../base/text/format.ts';
import { copyIn, copyOut, type Snapshot, savePatch } from '../../workspace/sync/attach.ts';
import type { JobResult } from './result.ts';
import type { StepContext } from './stage.ts';

const MAX_NAMED = 10;
const filesIn = ({ length }: readonly unknown[]): string => counted(length, 'file');

/** Puts the artifacts of the needed jobs where they were in those jobs' workspaces, and resolves to their paths. */
export async function handOn(
  { sandbox, log, signal }: StepContext,
  needed: readonly JobResult[],
  store: string,
): Promise<string[]> {
  const givers = new Map<string, string>();
  for (const { name, artifacts } of needed) {
    if (artifacts.length === 0) continue;
    await copyIn(sandbox, join(store, name), { signal });
    await log.say(`Got ${filesIn(artifacts)} from ${name}.`);
    for (const path of artifacts.filter((each) => givers.has(each)).slice(0, MAX_NAMED)) {
      await log.say(`${path} from ${name} replaces the one from ${givers.get(path)}. To get both, name them apart.`);
    }
    for (const path of artifacts) givers.set(path, name);
  }
  return [...givers.keys()];
}

export async function collect(
  { sandbox, log, signal }: StepContext,
  patterns: readonly string[],
  folder: string,
): Promise<string[]> {
  const { copied, unmatched, skipped } = await copyOut(sandbox, patterns, folder, { signal });
  for (const pattern of unmatched) await log.say(`No artifact matches ${pattern}.`);
  for (const { path, why } of skipped.slice(0, MAX_NAMED)) await log.say(`The artifact ${path} is left out: ${why}.`);
  if (skipped.length > MAX_NAMED) await log.say(`${skipped.length - MAX_NAMED} more are left out.`);
  if (copied.length > 0) await log.say(`Collected ${filesIn(copied)}.`);
  return copied;
}

export async function keepPatch(
  { sandbox, log, signal }: StepContext,
  checkout: Snapshot,
  file: string,
  handedOn: readonly string[],
): Promise<void> {
  // New files that came from other jobs are not this job's changes.
  const except = handedOn.filter((path) => !checkout.manifest.has(path));
  const changed = await savePatch(sandbox, checkout, file, { signal, except });
  await log.say(`The patch changes ${filesIn(changed)}.`);
}
