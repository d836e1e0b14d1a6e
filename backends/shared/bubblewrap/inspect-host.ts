import { dirname, join } from 'node:path';
import { CordonError } from '../../../src/base/errors.ts';
import { type Entry, type Watched, watch } from '../../../src/base/host/machine.ts';
import { foldersBetween, isWithin } from '../../../src/base/paths.ts';
import type { Protections } from '../../../src/policy/types.ts';
import { scanWorkspaceOn } from '../plan/workspace-scan.ts';
import { type FoundCache, findCaches } from './caches.ts';
import { hide, hideKeyStores, npmrcWithoutTokens, ownSshIncludes, type Replacement } from './credentials.ts';
import type { Layer } from './layers.ts';
import { hideSockets, keepEssentials } from './sockets.ts';
import { type ConfinementHost, type ConfinementRequest, INSIDE } from './types.ts';

/** All that the plan depends on. */
export type HostInspection = {
  workspace: string;
  layers: Layer[];
  replacements: Replacement[];
  /** Absent when no cache may be shared with other sandboxes. */
  caches?: FoundCache[];
  env: Record<string, string>;
  notices: string[];
};

type Gathering = { host: ConfinementHost; request: ConfinementRequest; protections: Protections; watched: Watched };

const present = (entries: (Entry | undefined)[]) => entries.filter((entry) => entry !== undefined);
const show = (path: string): Layer => ({ kind: 'visible', path, source: path });

async function writableRootsOf({ host, protections, watched }: Gathering) {
  const guarded = [...protections.hidden, ...protections.readOnly];
  const isAllowed = (root: string) => root !== INSIDE.temp && !guarded.some((path) => isWithin(path, root));
  const written = [...new Set(protections.writableRoots)].filter((root) => root === host.workspace || isAllowed(root));
  const entries = await Promise.all(written.map((root) => watch(host.machine, watched, root)));
  const mayBeSwapped = (root: string) => written.some((other) => other !== root && isWithin(other, root));
  return {
    // A root inside another adds nothing, unless a sandbox has made it a link to somewhere else.
    rootEntries: present(entries.filter((entry, index) => !mayBeSwapped(written[index] ?? '') && entry)),
    missing: written.filter((root, index) => !entries[index] && !mayBeSwapped(root) && !isWithin(INSIDE.temp, root)),
  };
}

async function scanRoot({ host, protections, watched }: Gathering, root: string, isWritable: boolean) {
  const { mounts, notices } = await scanWorkspaceOn(host.machine, root, protections, watched);
  const layers = mounts.flatMap(({ path, writable, pin, hidden }): Layer[] => {
    if (hidden) return [{ kind: 'hidden', path, folder: hidden === 'folder' }];
    if (pin) return [];
    if (!writable) return [{ kind: 'read-only', path }];
    return [isWritable ? { kind: 'writable', path } : show(path)];
  });
  return { layers, notices };
}

/** Outside the writable roots these are read-only already, so their comings and goings need no watching. */
async function guardReadOnly({ host, protections, watched }: Gathering, roots: string[]): Promise<Layer[]> {
  const guards = protections.readOnly.map(async (path): Promise<Layer[]> => {
    const entry = await host.machine.look(path);
    const isExposed = roots.some((root) => isWithin(root, entry?.real ?? path));
    if (isExposed) watched.set(path, entry?.identity);
    return isExposed && entry ? [{ kind: 'read-only', path: entry.real }] : [];
  });
  return (await Promise.all(guards)).flat();
}

function noticesFor(host: ConfinementHost, workspace: Entry, home: string, roots: string[]): string[] {
  const notices = [];
  if (isWithin(workspace.real, home) && !roots.some((root) => isWithin(root, workspace.real))) {
    notices.push(
      `The workspace ${workspace.real} is your home folder or holds it, so it is read-only in the sandbox and only ` +
        `the temp folder is writable. ${host.workspaceAdvice ?? 'Change to a project folder'}, or set policy.write.safe_roots.`,
    );
  }
  if (host.uid === 0 && workspace.owner !== 0) {
    notices.push(
      `The workspace ${workspace.real} belongs to another user (uid ${workspace.owner}), and root has no special ` +
        'rights in the sandbox, so writes there may be refused. Run Cordon as its owner.',
    );
  }
  return notices;
}

async function gatherInPlace(gathering: Gathering, workspace: Entry, home: string): Promise<HostInspection> {
  const { host, request, watched } = gathering;
  const { rootEntries, missing } = await writableRootsOf(gathering);
  const roots = rootEntries.map(({ real }) => real);
  const isWritable = (path: string) => roots.some((root) => isWithin(root, path));
  const otherFolders = rootEntries.filter(({ kind, real }) => kind === 'folder' && !isWithin(workspace.real, real));
  // A whole home, or the machine's temp folder, is too big to search, and is no project.
  const isProject = (root: string) => !isWithin(root, home) && root !== INSIDE.temp;
  const scanned = [workspace, ...otherFolders].map(({ real }) => real).filter(isProject);
  // What lies in a surveyed folder is left to the survey, which knows what git tracks.
  const elsewhere = (paths: string[]) =>
    paths.filter((path) => !scanned.some((root) => root !== path && isWithin(root, path)));
  const { hidden, readOnly } = gathering.protections;
  const protections = { ...gathering.protections, hidden: elsewhere(hidden), readOnly: elsewhere(readOnly) };

  const [scans, guards, keys, sockets, npmrc, caches] = await Promise.all([
    Promise.all(scanned.map((root) => scanRoot(gathering, root, isWritable(root)))),
    guardReadOnly({ ...gathering, protections }, roots),
    hideKeyStores(host, protections, request.credentials, watched),
    hideSockets(host, roots.filter(isProject), watched),
    request.credentials.includes('npm') ? [] : npmrcWithoutTokens(host, watched),
    findCaches(host, roots),
  ]);
  const opened = roots.map((path): Layer => ({ kind: 'writable', path }));
  const protecting = [...scans.flatMap(({ layers }) => layers), ...guards, ...keys, ...sockets];
  // With the machine's temp folder as the workspace, a home that lies in it is still no safe root.
  if (roots.includes(INSIDE.temp) && home !== INSIDE.temp && isWithin(INSIDE.temp, home))
    protecting.push({ kind: 'read-only', path: home });
  return {
    workspace: workspace.real,
    layers: [...opened, show(home), show(workspace.real), ...protecting],
    replacements: npmrc,
    caches,
    env: {},
    notices: [
      ...noticesFor(host, workspace, home, roots),
      ...missing.map(
        (root) => `The safe root ${root} does not exist, and cannot be made from inside the sandbox. Make it first.`,
      ),
      ...scans.flatMap(({ notices }) => notices),
    ],
  };
}

/** Version managers keep whole toolchains deep in the home, as in `~/.nvm/versions/node/v20.0.0/bin`. */
async function toolchainsIn({ machine, env }: ConfinementHost, home: string, workspace: string): Promise<Layer[]> {
  const folders = (env.PATH ?? '').split(':').filter((folder) => folder.endsWith('/bin'));
  return present(await Promise.all(folders.map((folder) => machine.look(folder))))
    .map(({ real }) => dirname(real))
    .filter((prefix) => foldersBetween(home, prefix).length >= 2)
    .filter((prefix) => !isWithin(workspace, prefix) && !isWithin(prefix, workspace))
    .map(show);
}

async function gatherForCopy(gathering: Gathering, workspace: Entry, home: Entry | undefined): Promise<HostInspection> {
  const { host, request, protections, watched } = gathering;
  const [keys, sockets, toolchains, npmrc] = await Promise.all([
    hideKeyStores(host, { ...protections, visible: [] }, [], watched),
    hideSockets(host, [], watched),
    home ? toolchainsIn(host, home.real, workspace.real) : [],
    request.credentials.includes('npm') ? host.machine.look(join(host.home, '.npmrc')) : undefined,
  ]);
  const layers: Layer[] = [
    { kind: 'private', path: INSIDE.copyWorkspace, source: join(host.stateDir, 'workspace') },
    { kind: 'private', path: INSIDE.copyHome, source: join(host.stateDir, 'home') },
    ...present([workspace, home])
      .filter(({ real }) => real !== '/')
      .map(hide),
    ...present([npmrc]).map(
      ({ real }): Layer => ({ kind: 'visible', path: `${INSIDE.copyHome}/.npmrc`, source: real }),
    ),
  ];
  return {
    workspace: INSIDE.copyWorkspace,
    layers: [...layers, ...keys, ...sockets, ...toolchains],
    replacements: [],
    env: { HOME: INSIDE.copyHome },
    notices: [],
  };
}

async function lendAgent({
  host,
  request,
  watched,
}: Gathering): Promise<Pick<HostInspection, 'layers' | 'env' | 'notices'>> {
  if (!request.credentials.includes('ssh-agent')) return { layers: [], env: {}, notices: [] };
  const socket = host.env.SSH_AUTH_SOCK ? await watch(host.machine, watched, host.env.SSH_AUTH_SOCK) : undefined;
  if (socket?.kind !== 'socket') {
    const notice = 'terminal.credentials lends the SSH agent, but SSH_AUTH_SOCK names no running one.';
    return { layers: [], env: {}, notices: [notice] };
  }
  const layer: Layer = { kind: 'visible', path: INSIDE.agent, source: socket.real };
  return { layers: [layer], env: { SSH_AUTH_SOCK: INSIDE.agent }, notices: [] };
}

/** A link in the machine's temp folder is not in the sandbox's, so a home reached through one goes by its real name. */
const isCutOff = (written: string, home: Entry): boolean => home.real !== written && isWithin(INSIDE.temp, written);

/** Asks the machine all that the plan depends on, and notes in `watched` what must not change. */
export async function inspectHost(
  host: ConfinementHost,
  request: ConfinementRequest,
  watched: Watched,
): Promise<HostInspection> {
  const { machine } = host;
  const [workspace, home, neighbours] = await Promise.all(
    [host.workspace, host.home, dirname(host.stateDir)].map((path) => machine.look(path)),
  );
  if (workspace?.kind !== 'folder') {
    throw new CordonError('NOT_FOUND', `The workspace ${host.workspace} is not a folder that can be read.`);
  }
  const protections = request.protections({ home: host.home, workspace: workspace.real, temp: INSIDE.temp });
  const gathering = { host, request, protections, watched };
  const [facts, agent, essentials, sshIncludes] = await Promise.all([
    request.copyWorkspace
      ? gatherForCopy(gathering, workspace, home)
      : gatherInPlace(gathering, workspace, home?.real ?? host.home),
    lendAgent(gathering),
    keepEssentials(host),
    ownSshIncludes(host),
  ]);
  // Other sandboxes keep their temp folders and FIFOs there.
  const others = neighbours && !isWithin(neighbours.real, home?.real ?? host.home) ? [hide(neighbours)] : [];
  const layers = [...facts.layers, ...agent.layers, ...essentials, ...others];
  return {
    ...facts,
    layers: home ? layers : layers.filter(({ path }) => path !== host.home),
    replacements: [...facts.replacements, ...sshIncludes],
    env: { ...(home && isCutOff(host.home, home) ? { HOME: home.real } : {}), ...facts.env, ...agent.env },
    notices: [...facts.notices, ...agent.notices],
  };
}
