import { join } from 'node:path';
import { type Entry, type Machine, type Watched, watch } from '../../../src/base/host/machine.ts';
import { foldersBetween, isWithin, outermostFirst } from '../../../src/base/paths.ts';
import type { Protections } from '../../../src/policy/types.ts';
import { gitLayoutOf } from './git-layout.ts';
import { findProtected, isEnvName, type ProtectedFile, trackedAmong, WALK_LIMIT } from './protected-files.ts';

/** A real path, to be bound onto itself over the workspace's own mount. */
export type WorkspaceMount = {
  path: string;
  writable: boolean;
  /** It is mounted only so that it cannot be renamed, which would free the name of something protected in it. */
  pin?: true;
  /** Reading is denied too, so cover it with something empty of this kind. */
  hidden?: 'file' | 'folder';
};

type Present = ProtectedFile & { entry: Entry };

const MOUNT_LIMIT = 200;
const LIKELY_TO_APPEAR = ['.env', '.env.local'];

/**
 * A plain pin makes renames across it fail with EXDEV, which breaks `git mv`. The kernel also refuses to rename a
 * folder that is a mount point somewhere out of the way, and that costs nothing, but a program can shed such a pin in
 * namespaces of its own. So the folders above hooks and hidden files get plain ones.
 */
export function needsPlainPins(protectedPath: string, isHidden: boolean): boolean {
  return isHidden || protectedPath.includes('/.git/');
}

/** Drops what an enclosing mount already protects as strongly. */
function outermostOnly(present: Present[]): Present[] {
  const outermost = new Map<string, Present>();
  for (const item of present.toSorted((a, b) => a.entry.real.length - b.entry.real.length)) {
    const covered = [...foldersBetween('/', item.entry.real), item.entry.real].some((path) => {
      const protection = outermost.get(path)?.protection;
      return protection === 'hidden' || protection === item.protection;
    });
    if (!covered) outermost.set(item.entry.real, item);
  }
  return [...outermost.values()];
}

function mountOf({ entry, protection }: Present): WorkspaceMount {
  if (protection === 'read-only') return { path: entry.real, writable: false };
  return { path: entry.real, writable: false, hidden: entry.kind === 'folder' ? 'folder' : 'file' };
}

function withPins(workspace: string, mounts: WorkspaceMount[]): WorkspaceMount[] {
  const byPath = new Map(mounts.map((mount) => [mount.path, mount]));
  for (const { path } of mounts.filter(({ writable }) => !writable)) {
    let writable = false;
    for (const folder of foldersBetween('/', path)) {
      if (folder === workspace) writable = true;
      else if (byPath.has(folder)) writable = byPath.get(folder)?.writable === true;
      else if (writable) byPath.set(folder, { path: folder, writable: true, pin: true });
    }
  }
  return [...byPath.values()].sort(outermostFirst);
}

/** The user's files that the policy protects, less those that git tracks. */
async function scanFiles(machine: Machine, workspace: string, protections: Protections, watched: Watched) {
  const notices: string[] = [];
  const { found, complete } = await findProtected(machine, workspace, protections.classify);
  if (!complete) {
    notices.push(
      `${workspace} holds over ${WALK_LIMIT} untracked files, so the deepest were not searched for .env files ` +
        'and the like. The policy still checks them; no mount protects them.',
    );
  }
  const named: ProtectedFile[] = [
    ...protections.hidden.map((path) => ({ path, protection: 'hidden' as const })),
    ...protections.readOnly.map((path) => ({ path, protection: 'read-only' as const })),
    ...LIKELY_TO_APPEAR.map((name) => join(workspace, name)).flatMap((path) => {
      const protection = protections.classify(path);
      return protection ? [{ path, protection }] : [];
    }),
  ].filter(({ path }) => path !== workspace && isWithin(workspace, path) && !isWithin(join(workspace, '.git'), path));

  const looked = await Promise.all(
    [...named, ...found].map(async (item) => ({ ...item, entry: await machine.look(item.path) })),
  );
  for (const { path, entry } of looked) if (!entry) watched.set(path, undefined);
  const present = looked.filter((item): item is Present => {
    const { entry, path } = item;
    // Mounting where a link leads outside would show a container what it must not see.
    if (!entry || entry.real === workspace || !isWithin(workspace, entry.real)) return false;
    return entry.kind === 'file' || (entry.kind === 'folder' && !isEnvName(path));
  });
  // Over a mounted file, `git checkout` reports success and keeps the old content.
  const tracked = await trackedAmong(machine, workspace, [...new Set(present.map(({ entry }) => entry.real))]);
  const files = outermostOnly(present.filter(({ entry }) => !tracked.has(entry.real)));
  if (files.length > MOUNT_LIMIT) {
    notices.push(
      `${workspace} holds ${files.length} protected files, and mounts protect only the ${MOUNT_LIMIT} nearest its ` +
        'top. The policy still checks the rest. Protect whole folders to cover them all.',
    );
  }
  return { files: files.slice(0, MOUNT_LIMIT), notices };
}

async function scanGit(machine: Machine, workspace: string) {
  const layout = await gitLayoutOf(machine, workspace);
  const looked = await Promise.all(
    layout.readOnly.map(async (path) => ({ path, protection: 'read-only', entry: await machine.look(path) })),
  );
  const roots = [workspace, ...layout.writable];
  const present = looked.filter((item): item is Present =>
    roots.some((root) => item.entry && item.entry.real !== root && isWithin(root, item.entry.real)),
  );
  // Some projects link .git/hooks to a folder that they track.
  const linked = present.filter(({ path, entry }) => path !== entry.real && isWithin(workspace, entry.real));
  const tracked = await trackedAmong(
    machine,
    workspace,
    linked.map(({ entry }) => entry.real),
  );
  return { ...layout, files: present.filter(({ entry }) => !tracked.has(entry.real)) };
}

/** Finds what must be protected in a workspace, a folder before what is in it. `workspace` is a real path. */
export async function scanWorkspace(machine: Machine, workspace: string, protections: Protections, watched: Watched) {
  const [own, git] = await Promise.all([
    scanFiles(machine, workspace, protections, watched),
    scanGit(machine, workspace),
    watch(machine, watched, workspace),
  ]);
  const notices = [...git.notices, ...own.notices];
  const files = [...git.files, ...own.files];
  for (const { path, entry } of files) {
    watched.set(path, entry.identity);
    if (entry.kind === 'file' && entry.hardLinks > 1) {
      notices.push(
        `${path} is protected, but it has another name (a hard link) through which it can still be changed. ` +
          'Replace it with a copy of itself to break the link.',
      );
    }
  }
  const opened = git.writable.map((path) => ({ path, writable: true }));
  return { mounts: withPins(workspace, [...opened, ...files.map(mountOf)]), notices };
}
