import { join } from 'node:path';
import type { Network } from '../../../src/policy/types.ts';
import { planCaches } from './caches.ts';
import type { HostInspection } from './inspect-host.ts';
import { type Layer, mountArguments } from './layers.ts';
import { type BubblewrapPlan, type ConfinementHost, type Features, INSIDE } from './types.ts';

/** Root keeps its capabilities without `--cap-drop`, and `--die-with-parent` misses daemons without `--unshare-pid`. */
export function namespaceArguments(network: Network): string[] {
  return [
    ...['--unshare-user', '--unshare-pid', '--unshare-ipc', '--cap-drop', 'ALL', '--new-session', '--die-with-parent'],
    ...(network === 'open' ? [] : ['--unshare-net']),
  ];
}

export const pipesOf = ({ runDir }: Pick<ConfinementHost, 'runDir'>) => join(runDir, 'pipes');

export type PlanOptions = Pick<ConfinementHost, 'uid' | 'stateDir' | 'runDir' | 'cacheDir'> & {
  network: Network;
  relayFiles: { source: string; target: string }[];
  features: Features;
  /** Tells this build's files from those that an earlier one still has mounted. */
  build: number;
};

/** Pure, so that it serves any machine whose facts can be gathered. */
export function planOf(facts: HostInspection, options: PlanOptions): BubblewrapPlan {
  const { stateDir, runDir, cacheDir, features } = options;
  const caches = facts.caches ? planCaches(facts.caches, cacheDir, features) : { layers: [], env: {} };
  const copies = facts.replacements.map((copy, index) => ({
    ...copy,
    source: join(runDir, `${options.build}.${index}`),
  }));
  const layers: Layer[] = [
    // On disk and not a tmpfs, so that it outlasts a rebuild and takes no memory.
    { kind: 'private', path: INSIDE.temp, source: join(stateDir, 'tmp') },
    { kind: 'visible', path: INSIDE.pipes, source: pipesOf(options) },
    ...options.relayFiles.map(({ source, target }): Layer => ({ kind: 'visible', path: target, source })),
    ...facts.layers,
    ...caches.layers,
    ...copies.map(({ path, source }): Layer => ({ kind: 'replaced', path, source })),
  ];
  const env = { TMPDIR: INSIDE.temp, ...caches.env, ...facts.env };
  return {
    folders: [pipesOf(options), ...layers.flatMap((layer) => (layer.kind === 'private' ? [layer.source] : []))],
    files: copies.map(({ source, content }) => ({ path: source, content })),
    args: [
      ...namespaceArguments(options.network),
      ...mountArguments(layers, features),
      // The kernel lets uid 0 change most of its settings without any capability.
      ...(options.uid === 0 ? ['--ro-bind', '/proc/sys', '/proc/sys'] : []),
      ...['SSH_AUTH_SOCK', 'XDG_RUNTIME_DIR', 'DBUS_SESSION_BUS_ADDRESS', 'TMP', 'TEMP'].flatMap((name) => [
        '--unsetenv',
        name,
      ]),
      ...Object.entries(env).flatMap((variable) => ['--setenv', ...variable]),
      ...['--chdir', facts.workspace],
    ],
  };
}
