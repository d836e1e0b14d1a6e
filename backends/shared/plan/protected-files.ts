import { basename, join, relative } from 'node:path';
import type { Machine } from '../../../src/base/host/machine.ts';
import { foldersBetween } from '../../../src/base/paths.ts';
import type { Protections } from '../../../src/policy/types.ts';

export type Protection = 'hidden' | 'read-only';
export type ProtectedFile = { path: string; protection: Protection };

/** Other people's code and tools' caches: huge, and no place for the user's secrets. */
const SKIPPED = new Set([
  ...['.git', '.hg', '.svn', 'node_modules', 'bower_components', '.pnpm-store', '.yarn', '.next', '.nuxt', '.turbo'],
  ...['.venv', '.tox', '.nox', '__pycache__', 'site-packages', '.gradle', '.terraform', '.cache'],
]);
const SIGNS_OF_GENERATED = new Set(['pyvenv.cfg', 'CACHEDIR.TAG']);

/** Past this many entries it is quicker to let git say which parts of the tree it does not track. */
const SMALL_TREE = 1_000;
export const WALK_LIMIT = 20_000;

/** `.env/` is often a virtualenv, which the rule for `.env` files does not mean. */
export const isEnvName = (path: string) => /^\.env(\.|$)/.test(basename(path));

type Classify = Protections['classify'];

function protectionOf(path: string, isFolder: boolean, classify: Classify): Protection | undefined {
  if (!isFolder) return classify(path);
  return isEnvName(path) ? undefined : classify(join(path, 'any name'));
}

/** Breadth first, so that what a limit cuts off is the deepest. Links to folders are not followed. */
async function walk(machine: Machine, start: string[], classify: Classify, limit: number, root?: string) {
  const found: ProtectedFile[] = [];
  const queue = [...start];
  let seen = 0;
  while (queue.length > 0 && seen < limit) {
    // Several at a time, which a remote machine answers in one round trip.
    const folders = queue.splice(0, 100);
    const listings = await Promise.all(folders.map((folder) => machine.list(folder)));
    for (const [index, folder] of folders.entries()) {
      const children = listings[index] ?? [];
      seen += children.length + 1;
      if (folder !== root && children.some(({ name }) => SIGNS_OF_GENERATED.has(name))) continue;
      for (const { name, kind } of children) {
        if (kind === 'other' || SKIPPED.has(name)) continue;
        const path = `${folder}/${name}`;
        const protection = protectionOf(path, kind === 'folder', classify);
        if (protection) found.push({ path, protection });
        if (kind === 'folder' && name !== '.env') queue.push(path);
      }
    }
  }
  return { found, unread: queue };
}

/** Everything under `root` that the policy protects, and whether the search reached the end. */
export async function findProtected(machine: Machine, root: string, classify: Classify) {
  const { found, unread } = await walk(machine, [root], classify, SMALL_TREE, root);
  if (unread.length === 0) return { found, complete: true };

  const untracked = await machine.git(root, ['ls-files', '-z', '--others', '--directory']);
  const folders = untracked === undefined ? unread : [];
  for (const name of untracked?.split('\0') ?? []) {
    if (!name || name.split('/').some((part) => SKIPPED.has(part))) continue;
    const path = join(root, name).replace(/\/$/, '');
    const protection = protectionOf(path, name.endsWith('/'), classify);
    if (protection) found.push({ path, protection });
    if (name.endsWith('/') && basename(path) !== '.env') folders.push(path);
  }
  const rest = await walk(machine, folders, classify, WALK_LIMIT);
  return { found: [...found, ...rest.found], complete: rest.unread.length === 0 };
}

/** Those of `paths` that git tracks or that hold something it tracks, each asked of its nearest repository. */
export async function trackedAmong(machine: Machine, root: string, paths: string[]): Promise<Set<string>> {
  const folders = [...new Set(paths.flatMap((path) => foldersBetween(root, path)))];
  const gitEntries = await Promise.all(folders.map((folder) => machine.look(join(folder, '.git'))));
  const nested = new Set(folders.filter((_, index) => gitEntries[index]));
  const repositoryOf = (path: string) => foldersBetween(root, path).findLast((folder) => nested.has(folder)) ?? root;

  const tracked = new Set<string>();
  const ask = async (repository: string) => {
    const names = paths.filter((path) => repositoryOf(path) === repository).map((path) => relative(repository, path));
    // A command line has a limit, and one protected folder can hold thousands of files.
    const areFew = names.length <= 500;
    if (areFew && machine.mayTrack?.(repository, names) === false) return;
    const listed = await machine.git(repository, ['ls-files', '-z', '--', ...(areFew ? names : [])]);
    for (const name of listed?.split('\0').filter(Boolean) ?? []) {
      const path = join(repository, name);
      for (const part of [...foldersBetween(root, path), path]) tracked.add(part);
    }
  };
  await Promise.all([...new Set(paths.map(repositoryOf))].map(ask));
  return tracked;
}
