import { basename, dirname, join } from 'node:path';
import { type Entry, type Machine, type Watched, watch } from '../../../src/base/host/machine.ts';
import { withoutNpmTokens } from '../../../src/base/host/user-settings.ts';
import { matchesWildcard } from '../../../src/base/text/wildcard.ts';
import type { Protections } from '../../../src/policy/types.ts';
import type { Layer } from './layers.ts';
import type { ConfinementHost } from './types.ts';

/** A file that the sandbox sees with other content. */
export type Replacement = { path: string; content: string };

const SSH_INCLUDES = '/etc/ssh/ssh_config.d';

export const hide = ({ real, kind }: Entry): Layer => ({ kind: 'hidden', path: real, folder: kind === 'folder' });

/** Hides one key store, with the files elsewhere that its entries link to, but for those that are to stay visible. */
async function hideStore(machine: Machine, path: string, visible: string[], watched: Watched): Promise<Layer[]> {
  const store = await watch(machine, watched, path);
  if (store?.kind !== 'folder') return store ? [hide(store)] : [];
  const globs = visible.filter((glob) => dirname(glob) === path).map((glob) => basename(glob));
  const children = (await machine.list(store.real)).map(async ({ name, kind }): Promise<Layer[]> => {
    const child = join(store.real, name);
    if (globs.some((glob) => matchesWildcard(glob, name))) {
      const entry = await machine.look(child);
      return entry && entry.kind !== 'socket' ? [{ kind: 'visible', path: child, source: entry.real }] : [];
    }
    const target = kind === 'link' ? await watch(machine, watched, child) : undefined;
    return target?.kind === 'file' ? [hide(target)] : [];
  });
  return [hide(store), ...(await Promise.all(children)).flat()];
}

export async function hideKeyStores(host: ConfinementHost, protections: Protections, lent: string[], watched: Watched) {
  const npmrc = join(host.home, '.npmrc');
  const stores = protections.hidden
    .filter((path) => path !== npmrc || !lent.includes('npm'))
    .map((path) => hideStore(host.machine, path, protections.visible, watched));
  return (await Promise.all(stores)).flat();
}

/** With the real file hidden, npm would forget the user's registry. */
export async function npmrcWithoutTokens({ machine, home }: ConfinementHost, watched: Watched): Promise<Replacement[]> {
  const entry = await watch(machine, watched, join(home, '.npmrc'));
  const content = entry && (await machine.read(entry.real));
  return entry && content !== undefined ? [{ path: entry.real, content: withoutNpmTokens(content) }] : [];
}

/** In a user namespace root's files belong to nobody, and ssh refuses to include a stranger's config. */
export async function ownSshIncludes({ machine, uid }: ConfinementHost): Promise<Replacement[]> {
  if (uid === 0) return [];
  const copies = (await machine.list(SSH_INCLUDES)).map(async ({ name }) => {
    const path = join(SSH_INCLUDES, name);
    const [entry, content] = await Promise.all([machine.look(path), machine.read(path)]);
    return entry && content !== undefined ? [{ path: entry.real, content }] : [];
  });
  return (await Promise.all(copies)).flat();
}
