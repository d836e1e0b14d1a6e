import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { kindOf } from '../../src/base/host/folders.ts';
import { hostMachine } from '../../src/base/host/host-machine.ts';
import { tokenFreeNpmrc } from '../../src/base/host/user-settings.ts';
import type { Protections } from '../../src/policy/types.ts';
import type { SandboxRequest } from '../contract.ts';
import { isFree, type KeyStore, keyStoresIn } from '../shared/plan/key-stores.ts';
import type { Account } from './account.ts';
import { bind, emptyFolder, type Mount } from './mount.ts';

const PNPM_STORE = '.local/share/pnpm/store';
// Not all of ~/.cache: that would cover what an image keeps there, such as Playwright's browsers.
const CACHES = ['.npm', PNPM_STORE, '.cache/pip', '.cache/uv', '.cache/yarn', '.cache/go-build', '.m2/repository'];

export type HomeFile = { path: string; content: string; readOnly?: true };

/** The container's own home: what is mounted in it, and what is written into it before it starts. */
export type Home = { mounts: Mount[]; files: HomeFile[] };

/** Rewrites in place, since a running session may have this very file mounted. */
function keep(path: string, content: string): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

/** A folder with copies of what stays readable in a hidden one, such as known_hosts. Undefined if there is nothing. */
async function visiblePart(folder: string, { visible }: Protections, request: SandboxRequest, account: Account) {
  const patterns = visible.filter((path) => dirname(path) === folder).map((path) => basename(path));
  if (patterns.length === 0 || kindOf(folder) !== 'folder') return undefined;
  const matches = (await import('picomatch')).default(patterns, { dot: true });
  const machine = hostMachine(request.hostEnv, request.workspace);
  const copy = join(request.stateDir, 'home', relative(request.hostHome, folder));
  const isSshConfig = (name: string) => name === 'config' && basename(folder) === '.ssh';
  const names = (await machine.list(folder))
    .map(({ name }) => name)
    // ssh stops at a config that belongs to somebody else.
    .filter((name) => matches(name) && (account.isHostUser || !isSshConfig(name)));

  mkdirSync(copy, { recursive: true });
  for (const name of readdirSync(copy)) if (!names.includes(name)) rmSync(join(copy, name), { force: true });
  for (const name of names) {
    const content = await machine.read(join(folder, name));
    // ssh also stops at a config that the group can write, and at this option, which only Apple's has.
    const prefix = isSshConfig(name) && /UseKeychain/i.test(content ?? '') ? 'IgnoreUnknown UseKeychain\n' : '';
    if (content !== undefined) writeFileSync(join(copy, name), prefix + content, { mode: 0o644 });
  }
  return copy;
}

async function seal(
  { path, isFolder }: KeyStore,
  protections: Protections,
  request: SandboxRequest,
  account: Account,
): Promise<Mount | HomeFile> {
  const { copyWorkspace, hostHome, stateDir } = request;
  if (isFolder) {
    const copy = copyWorkspace ? undefined : await visiblePart(path, protections, request, account);
    return copy ? bind(copy, path, true) : emptyFolder(path);
  }
  const isNpmrc = path === join(hostHome, '.npmrc');
  const lent = isNpmrc && request.credentials.includes('npm') && kindOf(path) === 'file';
  if (lent && !copyWorkspace) return bind(path, path, true);
  const npmrc = () => (lent ? hostMachine(request.hostEnv, request.workspace).read(path) : tokenFreeNpmrc(request));
  const content = (isNpmrc && (await npmrc())) || '';
  if (copyWorkspace) return { path, content, readOnly: true };
  return bind(keep(join(stateDir, 'home', relative(hostHome, path)), content), path, true);
}

function cacheMount(name: string, { cacheDir, hostHome }: SandboxRequest): Mount {
  const source = join(cacheDir, 'docker', 'packages', name.replace(/^\./, '').replaceAll('/', '-'));
  mkdirSync(source, { recursive: true, mode: 0o700 });
  return bind(source, join(hostHome, name));
}

/** `taken` are the paths that other mounts and the workspace have, which the home's own contents give way to. */
export async function planHome(
  request: SandboxRequest,
  protections: Protections,
  account: Account,
  gitUser: string,
  taken: string[],
): Promise<Home> {
  const home = request.hostHome;
  const stores = keyStoresIn(home, protections, taken);
  const seals = await Promise.all(stores.map((store) => seal(store, protections, request, account)));
  const sharesCaches = account.isHostUser && !request.copyWorkspace;
  const caches = sharesCaches ? CACHES.filter((name) => isFree(join(home, name), taken)) : [];
  return {
    mounts: [...caches.map((name) => cacheMount(name, request)), ...seals.filter((item) => 'type' in item)],
    files: [
      // Docker Desktop, and the `user` option, make the project look like somebody else's.
      { path: join(home, '.gitconfig'), content: `${gitUser}[safe]\n\tdirectory = *\n` },
      // Seeing the project on another mount, pnpm would start a store inside it and refuse the host's node_modules.
      { path: join(home, '.config/pnpm/rc'), content: `store-dir=${join(home, PNPM_STORE)}\n` },
      ...seals.filter((item) => 'path' in item),
    ],
  };
}
