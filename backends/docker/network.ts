import { hostname } from 'node:os';
import type { ContainerCreateOptions, HostConfig } from 'dockerode';
import type { HostProxy, SandboxRequest } from '../kit.ts';
import type { Daemon } from './daemon.ts';
import type { DockerOptions } from './options.ts';

/** All that the network policy adds to a container. */
export type NetworkPlan = {
  /** Whether the operating system holds commands to the policy's limits. */
  enforced: boolean;
  reachesOthers: boolean;
  /** What the container reaches through the proxy, having no network of its own. */
  hosts: string[] | undefined;
  exposed: ContainerCreateOptions['ExposedPorts'];
  settings: HostConfig;
  warning?: string;
};

export function planNetwork(options: DockerOptions, request: SandboxRequest): NetworkPlan {
  const mode = request.network === 'open' ? options.network : 'none';
  const hosts = Array.isArray(request.network) && options.network !== 'none' ? request.network : undefined;
  const cutOff = mode === 'none';
  const canPublish = !cutOff && mode !== 'host' && !mode?.startsWith('container:');
  const ports = canPublish ? request.ports : [];
  const byPort = <Value>(value: (port: number) => Value) =>
    Object.fromEntries(ports.map((port) => [`${port}/tcp`, value(port)]));
  return {
    enforced: cutOff,
    reachesOthers: !cutOff || hosts !== undefined,
    hosts,
    exposed: byPort(() => ({})),
    settings: { NetworkMode: mode, PortBindings: byPort((port) => [{ HostIp: '127.0.0.1', HostPort: String(port) }]) },
    warning:
      ports.length < request.ports.length
        ? `\`terminal.ports\` are not published, because ${hosts ? 'policy.network is a list of hosts' : `the container's network is ${mode}`}.`
        : undefined,
  };
}

/**
 * Only a daemon that shares this machine's files and kernel can run its Node and its watcher. Elsewhere the image's Node
 * has to serve. A named container outlives upgrades of Cordon, so it is sent each version of the watcher instead.
 */
export function lentFiles(
  { watcher, session }: SandboxRequest,
  proxy: HostProxy | undefined,
  { endpoint, info }: Daemon,
) {
  const isThisMachine = process.platform === 'linux' && !endpoint.remote && info.Name === hostname();
  return isThisMachine ? [proxy?.relayFiles() ?? [], (session === null && watcher) || []].flat() : [];
}
