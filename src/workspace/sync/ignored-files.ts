// New files that git ignores stay out of the workspace: most are built for the target's system, and no undo would take
// them back. Some are the point of the run, though, such as a model or an archive. So they are named while the sandbox
// lasts, and saved outside the workspace when it is about to go.
import { join, relative } from 'node:path';
import { quote } from '../../base/text/quote.ts';
import { realParentsChecker, versionOf } from '../host-files.ts';
import { someOf } from '../names.ts';
import type { TargetFolder } from '../transfer/target.ts';
import { roomIn } from '../transfer/unpack.ts';
import { beyondRoom, type ChangeScan, MAX_RETURN_BYTES, sameNames, stagingIn } from './changes.ts';
import { saveReturned } from './returned-folder.ts';

type Rescue = { folder: TargetFolder; workspace: string; returnedFolder: string; scratch: string; notices: string[] };

const MAX_IGNORED_BYTES = 1024 ** 3;

/** Names those that `named` lacks, and returns all that have now been named. */
export function nameIgnored(
  { ignored }: ChangeScan,
  named: string[],
  session: string | null,
  notices: string[],
): string[] {
  const known = new Set(named);
  const fresh = [...ignored.keys()].filter((root) => !known.has(root));
  if (fresh[0] !== undefined) {
    const fate = session
      ? `That is lost if the session's sandbox expires. To fetch it: cordon cp --session ${quote(session)} ${quote(`sandbox:${fresh[0]}`)} .`
      : `Up to ${MAX_IGNORED_BYTES / 1024 ** 3} GiB of that is saved when the sandbox closes.`;
    notices.push(`Only in the sandbox, being ignored by git: ${someOf(fresh)}. ${fate}`);
  }
  return [...ignored.keys()];
}

/** Saves these groups of ignored files, less those that the workspace has. Resolves to the groups that are not safe. */
export async function saveIgnored(rescue: Rescue, groups: ChangeScan['ignored']): Promise<string[]> {
  const { folder, workspace, returnedFolder, scratch, notices } = rescue;
  if (!groups.size) return [];
  const staging = stagingIn(scratch, 'ignored');
  const tooLarge = await beyondRoom(folder, groups, Math.min(MAX_IGNORED_BYTES, roomIn(staging)));
  const rootOf = new Map(
    [...groups].flatMap(([root, paths]) => (tooLarge.has(root) ? [] : paths.map((path) => [path, root] as const))),
  );
  const wanted = sameNames(rootOf.keys());
  const { arrivals, failure } = await folder.fetch({ staging, wanted, maxBytes: MAX_RETURN_BYTES, digests: true });
  const saved = new Set<string>();
  const folders = new Set<string>();
  const isDirect = realParentsChecker(workspace);
  for (const arrival of arrivals) {
    const { path, version } = arrival;
    wanted.delete(path);
    if (arrival.kind === 'folder' || (isDirect(path) && versionOf(join(workspace, path)) === version)) continue;
    folders.add(
      join(returnedFolder, relative(returnedFolder, saveReturned(returnedFolder, arrival)).replace(/\/.*/s, '')),
    );
    saved.add(rootOf.get(path) ?? path);
  }
  if (saved.size) {
    notices.push(
      `Ignored by git, so not put in your workspace: ${someOf([...saved].sort())}. Saved in ${someOf([...folders])}.`,
    );
  }
  if (failure) throw failure;
  return [...tooLarge, ...wanted.keys()];
}

/** For a sandbox that is about to be removed. */
export async function rescueIgnored(rescue: Rescue, { ignored, rebuildable }: ChangeScan): Promise<void> {
  const advice = 'To keep such files, run with --session and fetch them with `cordon cp`.';
  const lost = await saveIgnored(rescue, ignored);
  if (lost.length) {
    const why = `ignored by git, and unreadable or past the ${MAX_IGNORED_BYTES / 1024 ** 3} GiB that are saved`;
    rescue.notices.push(`LOST with the sandbox, being ${why}: ${someOf(lost, 20)}. ${advice}`);
  }
  if (rebuildable.length) {
    rescue.notices.push(`Installed packages and caches go with the sandbox: ${someOf(rebuildable)}. ${advice}`);
  }
}
