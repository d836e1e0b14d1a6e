// Turns the plan's layers into bwrap's mount arguments. The machine starts out all read-only, and the layers go on from
// the shallowest path to the deepest, each only where it changes what lies under it.
import { foldersBetween, isWithin } from '../../../src/base/paths.ts';
import type { Layer as PlannedLayer } from '../plan/layer.ts';
import { needsPlainPins } from '../plan/workspace-scan.ts';
import type { Features } from './types.ts';

/** Pins are worked out here, for every layer, and a replaced file has been given a source. */
export type Layer =
  Exclude<PlannedLayer, { kind: 'pinned' | 'replaced' }> | { kind: 'replaced'; path: string; source: string };

type Kind = Layer['kind'];

/** For layers on one path, the order in which they are tried. */
const ORDER: Kind[] = ['private', 'writable', 'overlay', 'replaced', 'read-only', 'hidden', 'visible'];

/**
 * What a layer may be mounted over. Elsewhere it is either met already or harmful: a read-only bind inside a hidden
 * folder would bring the file back.
 */
const APPLIES_OVER: Record<Kind, Kind[]> = {
  private: ORDER,
  writable: ['private', 'overlay', 'read-only', 'hidden', 'visible'],
  overlay: ['read-only', 'visible'],
  replaced: ['writable', 'overlay', 'read-only', 'visible'],
  'read-only': ['writable'],
  hidden: ['writable', 'overlay', 'read-only', 'visible'],
  visible: ['private', 'hidden'],
};

/** Pins are the folders in it that must not be renamed: see `needsPlainPins`. */
type Mount = { layer: Layer; plainPins: Set<string>; coveredPins: Set<string>; holdsMounts: boolean };

const mountOf = (layer: Layer): Mount => ({ layer, plainPins: new Set(), coveredPins: new Set(), holdsMounts: false });

function stack(layers: Layer[]): Mount[] {
  const root = mountOf({ kind: 'read-only', path: '/', source: '/' });
  const mounts: Mount[] = [];
  const add = (layer: Layer, under: Mount) => {
    under.holdsMounts = true;
    const mount = mountOf(layer);
    mounts.push(mount);
    return mount;
  };
  const rank = ({ kind }: Layer) => ORDER.indexOf(kind);
  for (const layer of layers.toSorted((a, b) => a.path.length - b.path.length || rank(a) - rank(b))) {
    let under = mounts.findLast((mount) => isWithin(mount.layer.path, layer.path)) ?? root;
    if (!APPLIES_OVER[layer.kind].includes(under.layer.kind)) continue;
    // Showing a folder where it was just made private, as a home of /tmp would ask, undoes the privacy.
    if (layer.kind === 'visible' && under.layer.kind === 'private' && under.layer.path === layer.path) continue;
    const between = foldersBetween(under.layer.path, layer.path);
    const pins = needsPlainPins(layer.path, layer.kind !== 'read-only') ? under.plainPins : under.coveredPins;
    for (const folder of between) pins.add(folder);
    // Mount points made in a private folder could be swapped for links, and writes beside them would seem to work.
    if (under.layer.kind === 'private' && between[0]) {
      under = add({ kind: 'hidden', path: between[0], folder: true }, under);
    }
    add(layer, under);
  }
  return mounts;
}

const bind = (path: string) => ['--bind', path, path];

function argumentsOf({ layer, plainPins, coveredPins, holdsMounts }: Mount, features: Features): string[] {
  switch (layer.kind) {
    case 'writable':
      return [layer.path, ...coveredPins, ...(coveredPins.size > 0 ? [layer.path] : []), ...plainPins].flatMap(bind);
    case 'private':
      return ['--bind', layer.source, layer.path];
    case 'overlay':
      return ['--overlay-src', layer.path, '--tmp-overlay', layer.path];
    case 'read-only':
    case 'replaced':
    case 'visible':
      return ['--ro-bind', layer.source, layer.path];
    case 'hidden':
      // Devices do not work on such a mount, so reads and writes both fail.
      if (!layer.folder) return ['--ro-bind', '/dev/null', layer.path];
      return [...(features.perms && !holdsMounts ? ['--perms', '0000'] : []), '--tmpfs', layer.path];
  }
}

/** bwrap's mount arguments for a set of layers, given in any order. */
export function mountArguments(layers: Layer[], features: Features): string[] {
  const mounts = stack(layers);
  // Binding a writable / covers /dev and /proc, so they come after it.
  const isBase = ({ layer }: Mount) => layer.path === '/';
  const hiddenFolders = mounts.filter(({ layer }) => layer.kind === 'hidden' && layer.folder);
  return [
    ...['--ro-bind', '/', '/'],
    ...mounts.filter(isBase).flatMap((mount) => argumentsOf(mount, features)),
    ...['--dev', '/dev', '--tmpfs', '/dev/shm', '--proc', '/proc'],
    ...mounts.filter((mount) => !isBase(mount)).flatMap((mount) => argumentsOf(mount, features)),
    // A fresh tmpfs is writable: a write to ~/.ssh would report success and vanish. Last, so mount points can be made.
    ...['/dev', ...hiddenFolders.map(({ layer }) => layer.path)].flatMap((path) => ['--remount-ro', path]),
  ];
}
