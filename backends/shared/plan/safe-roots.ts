import { type Watched, watch } from '../../../src/base/host/machine.ts';
import { isWithin } from '../../../src/base/paths.ts';
import type { Protections } from '../../../src/policy/types.ts';
import type { SandboxRequest } from '../../contract.ts';
import type { Host, PlanRequest } from './host.ts';
import { SANDBOX_PATHS } from './layer.ts';

/** The safe roots as paths of this machine, less the temp folder, of which a confined sandbox has its own. */
export function safeRootsOnHost({ protections, hostHome, workspace, copyWorkspace }: SandboxRequest): string[] {
  if (copyWorkspace) return [];
  const paths = {
    home: hostHome,
    workspace,
    temp: '/tmp',
    ...(isWithin(workspace, hostHome) && { workspaceIsRoot: false as const }),
  };
  return protections(paths).writableRoots.filter((root) => root !== paths.temp);
}

/** A path of the host, `source`, that the sandbox sees at `path`. */
export type Share = { path: string; source: string; writable: boolean; isFolder: boolean };

const CONTAINER_TEMP = /^\/(tmp|var\/tmp|dev(\/.*)?)$/;

/**
 * What the sandbox shares with the host, before anything in it is protected: the workspace, then the other safe roots,
 * then `mounts`. `roots` are the real paths of the safe roots that were accepted.
 */
export async function findShares(host: Host, protections: Protections, watched: Watched, mounts: Share[] = []) {
  const { machine } = host;
  const onImage = host.base === 'image';
  const realOf = async (path: string) => (await machine.look(path))?.real ?? path;
  const guards = [...protections.hidden, ...protections.readOnly];
  const isTemp = (root: string) => (onImage ? CONTAINER_TEMP.test(root) : root === SANDBOX_PATHS.temp);
  const written = [...new Set(protections.writableRoots)].filter(
    (root) => root === host.workspace || !(isTemp(root) || guards.some((path) => isWithin(path, root))),
  );
  const [workspace, home, realGuards, entries] = await Promise.all([
    realOf(host.workspace),
    realOf(host.home),
    Promise.all(mounts.length > 0 || written.some((root) => root !== host.workspace) ? guards.map(realOf) : []),
    Promise.all(written.map((root) => watch(machine, watched, root))),
  ]);
  const isGuarded = (real: string) => realGuards.some((path) => isWithin(path, real));
  // A container has a home of its own, which such a root would cover with the user's.
  const coversHome = (index: number) => onImage && isWithin(entries[index]?.real ?? '-', home);
  const holdsWorkspace = (index: number) => isWithin(entries[index]?.real ?? '-', workspace);
  const writable = written.some((_, index) => holdsWorkspace(index));

  const notices: string[] = [];
  if (!writable && isWithin(workspace, home)) {
    notices.push(
      `The workspace ${workspace} is your home folder or holds it, so it is read-only in the sandbox and only ` +
        `the temp folder is writable. ${host.workspaceAdvice ?? 'Change to a project folder'}, or set policy.write.safe_roots.`,
    );
  }
  const roots = written.flatMap((root, index): Share[] => {
    const entry = entries[index];
    // A root inside another adds nothing, unless a sandbox has made it a link to somewhere else.
    if (written.some((other, at) => other !== root && isWithin(other, root) && !coversHome(at))) return [];
    if (!entry) {
      if (onImage || !isWithin(SANDBOX_PATHS.temp, root))
        notices.push(
          `The safe root ${root} does not exist, and cannot be made from inside the sandbox. Make it first.`,
        );
      return [];
    }
    if (coversHome(index)) {
      notices.push(`The safe root ${root} is not mounted in the container, since it holds your home folder.`);
      return [];
    }
    const { real } = entry;
    const inWorkspace = isWithin(workspace, root);
    // A link in the workspace may have been planted, so it never brings anything into a container.
    if (onImage && inWorkspace && (writable || !isWithin(workspace, real))) return [];
    if (real !== workspace && isGuarded(real)) return [];
    const path = onImage && !inWorkspace ? root : real;
    return [{ path, source: real, writable: true, isFolder: entry.kind === 'folder' }];
  });
  const shares: Share[] = [
    { path: onImage ? host.workspace : workspace, source: workspace, writable, isFolder: true },
    ...roots.filter(({ path }) => path !== workspace),
    ...mounts.map((mount) => ({ ...mount, writable: mount.writable && !isGuarded(mount.source) })),
  ];
  return { shares, roots: roots.map(({ source }) => source), notices };
}

/** The same for a container on this machine, without the rest of the inspection. */
export async function previewShares(host: Host, request: PlanRequest, mounts: Share[] = []) {
  if (request.copyWorkspace) return { shares: [], roots: [], notices: [] };
  const protections = request.protections({ home: host.home, workspace: host.workspace, temp: SANDBOX_PATHS.temp });
  return findShares(host, protections, new Map(), mounts);
}
