import { type Watched, watch } from '../../../src/base/host/machine.ts';
import { isWithin } from '../../../src/base/paths.ts';
import type { Host } from './host.ts';

const SOCKET_VARIABLES = ['SSH_AUTH_SOCK', 'DOCKER_HOST', 'CONTAINER_HOST', 'DBUS_SESSION_BUS_ADDRESS'];
const RESOLVER = '/etc/resolv.conf';
const SOCKET_LIMIT = 200;

/** Under /run, but what programs and libraries are found through on NixOS and Guix. */
const SYSTEM_PROFILES = ['/run/current-system', '/run/booted-system', '/run/opengl-driver'];

async function listeningPaths({ machine }: Host): Promise<string[]> {
  const table = (await machine.read('/proc/net/unix')) ?? '';
  const paths = [...table.matchAll(/^(?:\S+ +){7}(\/.*)$/gm)].map((match) => match[1] ?? '');
  return [...new Set(paths)].filter((path) => !isWithin('/run', path));
}

/** A read-only mount does not stop a connection, and a daemon's socket is a way out of the sandbox. */
export async function findSockets(host: Host, projectRoots: string[], watched: Watched) {
  const { machine, env } = host;
  const named = SOCKET_VARIABLES.flatMap(
    (name) => /^(?:unix:\/\/|unix:path=)?(\/[^,;]*)/.exec(env[name] ?? '')?.[1] ?? [],
  );
  const folders = ['/run', '/var/run', ...(env.XDG_RUNTIME_DIR ? [env.XDG_RUNTIME_DIR] : [])];
  const isCovered = (path: string) => isWithin('/run', path);
  const [byName, inUse, runtime] = await Promise.all([
    Promise.all(named.filter((path) => !isCovered(path)).map((path) => watch(machine, watched, path))),
    listeningPaths(host).then((paths) => Promise.all(paths.map((path) => machine.look(path)))),
    Promise.all(folders.map((path) => machine.look(path))),
  ]);
  const strangers = inUse.filter((entry) => entry && !projectRoots.some((root) => isWithin(root, entry.real)));
  return [
    ...runtime.filter((entry) => entry?.kind === 'folder'),
    ...[...byName, ...strangers].filter((entry) => entry?.kind === 'socket').slice(0, SOCKET_LIMIT),
  ].filter((entry) => entry !== undefined);
}

/** What ordinary work needs from the folders that were hidden for their sockets. */
export async function findEssentials({ machine, env }: Host) {
  const programs = (env.PATH ?? '').split(':').filter((folder) => /^\/(run|tmp)(\/[^/.][^/]*)+$/.test(folder));
  const found = [...new Set([...SYSTEM_PROFILES, ...programs, RESOLVER])]
    .filter((path) => path !== env.XDG_RUNTIME_DIR)
    .map(async (path) => {
      const source = (await machine.look(path))?.real;
      return source ? [{ path: path === RESOLVER ? source : path, source }] : [];
    });
  return (await Promise.all(found)).flat();
}
