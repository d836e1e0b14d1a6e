import { existsSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { codeOf } from '../../src/base/errors.ts';
import { makePrivateFolder } from '../../src/base/host/folders.ts';
import { gitUserSection, tokenFreeNpmrc } from '../../src/base/host/user-settings.ts';
import { isWithin } from '../../src/base/paths.ts';
import type { Protections } from '../../src/policy/types.ts';
import type { SandboxRequest } from '../contract.ts';
import { type KeyStore, keyStoresIn } from '../shared/plan/key-stores.ts';
import { needsPlainPins, scanWorkspace, type WorkspaceMount } from '../shared/plan/workspace-scan.ts';
import { cacheOf } from '../shared/state-folder.ts';
import { clearMountPoints } from './mount-points.ts';
import type { Bind } from './options.ts';

export const PIPES = '/run/cordon/pipes';
const CACHE = '/run/cordon/cache';
const AGENT = '/run/cordon/ssh-agent';
const PINS = '/run/cordon/pins';

export type Binds = {
  binds: Bind[];
  /** The host's paths that the container shares. */
  shared: string[];
  env: Record<string, string>;
  notices: string[];
  changed(): string | undefined;
};

const readOnly = (source: string, target = source): Bind => ({ source, target, writable: false });
const writable = (source: string, target = source): Bind => ({ source, target, writable: true });

/** Pins that need not be plain go in a second, read-only view of the workspace: see `needsPlainPins`. */
function protect(workspace: string, mounts: WorkspaceMount[], blanks: string): Bind[] {
  const bindOf = ({ path, hidden, writable }: WorkspaceMount): Bind => ({
    source: hidden ? join(blanks, hidden) : path,
    target: path,
    writable,
  });
  const inWorkspace = mounts.filter(({ path }) => isWithin(workspace, path));
  const strict = mounts.filter(({ path, hidden }) => needsPlainPins(path, hidden !== undefined));
  const pins = inWorkspace.filter(({ pin, path }) => pin && !strict.some((mount) => isWithin(path, mount.path)));
  const view = [writable(workspace), ...inWorkspace.filter(({ pin, hidden }) => pin || hidden).map(bindOf)];
  return [
    ...mounts.filter((mount) => !pins.includes(mount)).map(bindOf),
    ...(pins.length > 0 ? view.map(({ source, target }) => readOnly(source, PINS + target)) : []),
  ];
}

async function seedGitIdentity(request: SandboxRequest, home: string): Promise<void> {
  const section = await gitUserSection(request);
  try {
    // Exclusive, so that it follows no link which a kept session has left there.
    writeFileSync(join(home, '.gitconfig'), section, { flag: 'wx' });
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  }
}

async function lendCredentials(request: SandboxRequest, scratch: string): Promise<Pick<Binds, 'binds' | 'env'>> {
  const { credentials, hostHome, hostEnv, copyWorkspace } = request;
  const npmrc = join(hostHome, '.npmrc');
  const binds: Bind[] = [];
  if (credentials.includes('npm')) {
    binds.push(readOnly(npmrc));
  } else if (!copyWorkspace) {
    const settings = await tokenFreeNpmrc(request);
    if (settings) writeFileSync(join(scratch, 'npmrc'), settings);
    binds.push(readOnly(join(scratch, 'npmrc'), npmrc));
  }
  const agent = credentials.includes('ssh-agent') && hostEnv.SSH_AUTH_SOCK;
  if (agent) binds.push(readOnly(agent, AGENT), readOnly(join(hostHome, '.ssh/known_hosts')));
  return { binds: binds.filter(({ source }) => existsSync(source)), env: agent ? { SSH_AUTH_SOCK: AGENT } : {} };
}

function seal({ path, isFolder }: KeyStore, lent: Bind[], scratch: string): Bind[] {
  if (lent.some(({ target }) => target === path)) return [];
  const source = join(mkdtempSync(join(scratch, 'store-')), 'empty');
  if (isFolder) mkdirSync(source);
  else writeFileSync(source, '');
  // A mount point cannot be made later, in a read-only folder.
  for (const { target } of lent.filter(({ target }) => dirname(target) === path)) {
    writeFileSync(join(source, relative(path, target)), '');
  }
  return [readOnly(source, path)];
}

async function shareWorkspace(request: SandboxRequest, protections: Protections, scratch: string): Promise<Binds> {
  const { workspace, hostEnv } = request;
  const { mounts, notices, changed } = await scanWorkspace({ workspace, protections, hostEnv });
  const cache = cacheOf(join(request.cacheDir, 'apptainer'), workspace);
  makePrivateFolder(cache);
  if (mounts.some(({ hidden }) => hidden)) {
    mkdirSync(join(scratch, 'folder'), { mode: 0 });
    writeFileSync(join(scratch, 'file'), '', { mode: 0 });
  }
  const beyond = mounts.filter(({ path, writable, pin }) => writable && !pin && !isWithin(workspace, path));
  return {
    binds: [writable(workspace), ...protect(workspace, mounts, scratch), writable(cache, CACHE)],
    shared: [workspace, ...beyond.map(({ path }) => path)],
    env: { XDG_CACHE_HOME: CACHE, npm_config_cache: `${CACHE}/npm` },
    notices,
    changed,
  };
}

function emptyWorkspace({ stateDir, workspace }: SandboxRequest): Binds {
  const copy = join(stateDir, 'workspace');
  makePrivateFolder(copy);
  return { binds: [writable(copy, workspace)], shared: [], env: {}, notices: [], changed: () => undefined };
}

/** Makes what one container needs on the host, and says what to bind where. */
export async function prepareBinds(request: SandboxRequest, runDir: string, extra: Bind[]): Promise<Binds> {
  const home = join(request.stateDir, 'home');
  for (const folder of [home, join(request.stateDir, 'tmp'), join(runDir, 'pipes')]) makePrivateFolder(folder);
  const scratch = mkdtempSync(join(runDir, 'files-'));
  const place = { home: request.hostHome, workspace: request.workspace, temp: '/tmp' };
  const protections = request.protections({ ...place, containerMounts: [request.workspace] });
  const [workspace, lent] = await Promise.all([
    request.copyWorkspace ? emptyWorkspace(request) : shareWorkspace(request, protections, scratch),
    lendCredentials(request, scratch),
    seedGitIdentity(request, home),
  ]);
  const system = ['/etc/hosts', '/etc/localtime'].filter((path) => existsSync(path)).map((path) => readOnly(path));
  const ownHome = writable(home, request.hostHome);
  const own = [ownHome, readOnly(join(runDir, 'pipes'), PIPES)];
  const taken = [...workspace.binds, ...extra].map(({ target }) => target);
  const seals = keyStoresIn(request.hostHome, protections, taken).flatMap((store) => seal(store, lent.binds, scratch));
  const binds = [...own, ...system, ...workspace.binds, ...seals, ...lent.binds, ...extra];
  // Apptainer's `--workdir` mounts these.
  const temps = [
    writable(join(request.stateDir, 'tmp'), '/tmp'),
    writable(join(request.stateDir, 'var_tmp'), '/var/tmp'),
  ];
  return {
    ...workspace,
    notices: [...workspace.notices, ...clearMountPoints([ownHome, ...temps], binds)],
    // Stable and outermost first: an extra mount above the workspace must not cover its protections.
    binds: binds.sort((a, b) => a.target.length - b.target.length),
    shared: [...workspace.shared, ...extra.map(({ target }) => target)],
    env: { ...workspace.env, ...lent.env },
  };
}
