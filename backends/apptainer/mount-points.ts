import { randomBytes } from 'node:crypto';
import { lstatSync, renameSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { CordonError, codeOf, foldersBetween, isWithin, quote } from '../kit.ts';
import type { Bind } from './options.ts';

/** The first thing from `root` down to `point` that a mount of that kind cannot pass or sit on. */
function obstacleTo(root: string, point: string, isFolder: boolean): string | undefined {
  for (const part of [...foldersBetween(root, point), point]) {
    const found = lstatSync(part, { throwIfNoEntry: false });
    if (!found) break;
    if (isFolder || part !== point ? !found.isDirectory() : !found.isFile()) return part;
  }
  return undefined;
}

function clear(folder: Bind, { source, target }: Bind): string[] {
  if (folder.target === target || !isWithin(folder.target, target)) return [];
  const isFolder = statSync(source, { throwIfNoEntry: false })?.isDirectory() ?? true;
  const obstacle = obstacleTo(folder.source, join(folder.source, relative(folder.target, target)), isFolder);
  if (!obstacle) return [];
  const suffix = `.moved-${randomBytes(3).toString('hex')}`;
  renameSync(obstacle, obstacle + suffix);
  const inside = join(folder.target, relative(folder.source, obstacle));
  return [`In the container, ${inside} stood in the way of a mount, and is now ${inside}${suffix}.`];
}

/**
 * Apptainer makes missing mount points from the host's side, and would follow a link that a command has left in one of
 * the container's `own` folders. This moves such things aside, and gives a notice for each.
 */
export function clearMountPoints(own: Bind[], binds: Bind[]): string[] {
  return own.flatMap((folder) => {
    try {
      return binds.flatMap((bind) => clear(folder, bind));
    } catch (error) {
      if (codeOf(error) !== 'EACCES') throw error;
      throw new CordonError(
        'BACKEND_FAILED',
        `A folder in the container's ${folder.target} is shut to you, so nothing can be mounted in it. ` +
          `Run \`chmod -R u+rwX ${quote(folder.source)}\`.`,
      );
    }
  });
}
