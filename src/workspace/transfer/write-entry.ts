import {
  chmodSync,
  constants,
  copyFileSync,
  mkdirSync,
  readlinkSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  statSync,
  symlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { CordonError, codeOf } from '../../base/errors.ts';
import { temporaryName } from '../../base/paths.ts';
import { look, realParentsChecker, versionOf } from '../host-files.ts';
import type { KeptFiles } from '../keep.ts';
import { isPlainPath, parentsOf } from '../names.ts';
import type { ReceivedEntry } from './unpack.ts';

/** Asks the file system each time, since it may take `Link` and `link`, or two spellings of an accent, for one name. */
function makeFolder(path: string): void {
  const stats = look(path);
  if (!stats) mkdirSync(path);
  else if (!stats.isDirectory()) throw new CordonError('CONFLICT', `${path} is in the way: it is not a real folder.`);
}

const digestOf = (path: string): string | undefined => versionOf(path)?.split(':')[1];

function holdsSame(path: string, old: Stats, arrival: ReceivedEntry): boolean {
  if (arrival.kind === 'link') return old.isSymbolicLink() && readlinkSync(path) === arrival.link;
  return (
    arrival.kind === 'file' && old.isFile() && old.size === arrival.size && digestOf(path) === digestOf(arrival.staged)
  );
}

/**
 * Puts one arrival under `root`, atomically, and never through a link. What it replaces goes to `keptFiles` first, and
 * lends its permissions. Without `keptFiles`, nothing is replaced. A staged file stays until it is in place.
 */
export function writeEntry(root: string, arrival: ReceivedEntry, keptFiles?: KeptFiles): void {
  if (!isPlainPath(arrival.path)) throw new CordonError('INVALID_ARGUMENT', `${arrival.path} is not a plain path.`);
  for (const folder of parentsOf(arrival.path)) makeFolder(join(root, folder));
  const path = join(root, arrival.path);
  if (arrival.kind === 'folder') {
    makeFolder(path);
    return;
  }
  const old = look(path);
  if (old && !old.isFile() && !old.isSymbolicLink()) {
    throw new CordonError('CONFLICT', `${path} is in the way: it is not a file.`);
  }
  const moveIn = (from: string): void => {
    // Looked at again, since a copy across file systems takes time.
    const now = look(path);
    if (now && !holdsSame(path, now, arrival)) {
      if (!keptFiles) throw new CordonError('CONFLICT', `${path} is in the way.`);
      keptFiles.keep(path);
    }
    renameSync(from, path);
  };
  const temporary = join(dirname(path), temporaryName());
  try {
    if (arrival.kind === 'link') {
      symlinkSync(arrival.link, temporary);
      moveIn(temporary);
      return;
    }
    const executable = old && arrival.mode & 0o100 ? (old.mode & 0o444) >> 2 : 0;
    if (old?.isFile()) chmodSync(arrival.staged, (old.mode & 0o666) | executable);
    try {
      // Two mounts of one file system have the same device, so the rename may yet say otherwise.
      if (statSync(arrival.staged).dev === statSync(dirname(path)).dev) return void moveIn(arrival.staged);
    } catch (error) {
      if (codeOf(error) !== 'EXDEV') throw error;
    }
    copyFileSync(arrival.staged, temporary, constants.COPYFILE_EXCL);
    moveIn(temporary);
    rmSync(arrival.staged);
  } catch (error) {
    if (look(temporary)) rmSync(temporary);
    throw error;
  }
}

/** Removes a file or link under `root` once `keptFiles` has it, and the folders that this leaves empty. */
export function removeUnder(root: string, path: string, keptFiles: KeptFiles): void {
  if (!isPlainPath(path) || !realParentsChecker(root)(path)) return;
  keptFiles.keep(join(root, path));
  rmSync(join(root, path), { force: true });
  try {
    for (const folder of parentsOf(path).reverse()) rmdirSync(join(root, folder));
  } catch {
    // It holds other things.
  }
}
