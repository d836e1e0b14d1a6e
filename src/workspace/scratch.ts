import { mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { HostWorkspace } from '../sandbox/host-gate.ts';

/** A scratch folder this old was left by a process that was killed. */
const ABANDONED_MS = 86_400_000;

/** A private folder, out of every sandbox's reach, for as long as `work` takes. */
export async function withScratch<Result>(
  host: Pick<HostWorkspace, 'home'>,
  work: (folder: string) => Promise<Result>,
): Promise<Result> {
  const parent = join(host.home, 'scratch');
  await mkdir(parent, { recursive: true, mode: 0o700 });
  for (const name of await readdir(parent)) {
    const isAbandoned = Date.now() - Number.parseInt(name, 10) > ABANDONED_MS;
    if (isAbandoned) await rm(join(parent, name), { recursive: true, force: true });
  }
  const folder = await mkdtemp(join(parent, `${Date.now()}-`));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
