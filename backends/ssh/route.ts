import { isIPv6 } from 'node:net';
import { CordonError } from '../kit.ts';
import { type ConfigSources, HostConfig, type SshDestination } from './host-config.ts';

/** All that is needed to log in to one machine. */
export type Hop = {
  alias: string;
  hostName: string;
  port: number;
  user: string;
  identityFiles: string[];
  identitiesOnly: boolean;
  agentSocket: string | undefined;
  /** In order of preference. */
  authMethods: string[];
  batchMode: boolean;
  /** New keys are added to the first. */
  userKnownHosts: string[];
  globalKnownHosts: string[];
  hostKeyAlias: string | undefined;
  hashKnownHosts: boolean;
  onUnknownKey: 'ask' | 'accept' | 'refuse';
  proxyCommand: string | undefined;
  connectSeconds: number | undefined;
  keepalive: { seconds: number; misses: number };
};

/** The jump hosts, nearest first, and the machine that runs the commands. */
export type Route = { jumps: Hop[]; target: Hop };

const MAX_JUMPS = 8;
const DEFAULT_IDENTITIES = ['~/.ssh/id_rsa', '~/.ssh/id_ecdsa', '~/.ssh/id_ed25519'];
const AUTH_SWITCHES: Record<string, string> = {
  publickey: 'pubkeyauthentication',
  'keyboard-interactive': 'kbdinteractiveauthentication',
  password: 'passwordauthentication',
};

// Host and user names reach a shell through ProxyCommand's tokens.
export const USER_NAME = /^(?!-)[^\s'"`;&<>|(){}$*?#~]*[^\s'"`;&<>|(){}*?#~\\]$/;
const DESTINATION = /^(?:ssh:\/\/)?(?:(.+)@)?(?:\[([\w:.%]+)\]|(\w[\w.+%/-]*))(?::(\d{1,5}))?$/;

/** Reads `[ssh://][user@]host[:port]`. */
export function parseDestination(text: string): SshDestination | undefined {
  if (isIPv6(text)) return { host: text };
  const [, user, address, name, port] = DESTINATION.exec(text) ?? [];
  const host = address ?? name;
  if (!host || (user && !USER_NAME.test(user)) || (port && (Number(port) < 1 || Number(port) > 65_535))) return;
  return { host, user, port: port ? Number(port) : undefined };
}

export function resolveRoute(destination: SshDestination, sources: ConfigSources): Route {
  const config = new HostConfig(destination, sources);
  const route: Route = { jumps: [], target: hopOf(destination.host, config, sources) };
  for (let pending = config.proxyJump, last = pending.pop(); last !== undefined; last = pending.pop()) {
    const jump = parseDestination(last);
    if (!jump)
      throw new CordonError('CONFIG', `ProxyJump for ${destination.host}: "${last}" is not [user@]host[:port].`);
    if (route.jumps.length === MAX_JUMPS) {
      throw new CordonError(
        'CONFIG',
        `ProxyJump for ${destination.host} loops through ${jump.host}. Give that host "ProxyJump none".`,
      );
    }
    const jumpConfig = new HostConfig(jump, sources);
    route.jumps.unshift(hopOf(jump.host, jumpConfig, sources));
    // Only the first of a list is reached in the way that its own section says.
    if (pending.length === 0) pending = jumpConfig.proxyJump;
  }
  return route;
}

export function describeHop({ alias, hostName, port }: Hop): string {
  if (alias !== hostName) return `${alias} (${hostName} port ${port})`;
  return port === 22 ? hostName : `${hostName} port ${port}`;
}

function hopOf(alias: string, config: HostConfig, sources: ConfigSources): Hop {
  const paths = (keyword: string, defaults: string[]) =>
    (config.words(keyword) ?? defaults).filter((path) => path !== 'none').map((path) => config.path(path));
  const { identityFiles } = config;
  const methods = config.word('preferredauthentications')?.split(',') ?? Object.keys(AUTH_SWITCHES);
  const strictness = config.word('stricthostkeychecking')?.toLowerCase() ?? 'ask';
  return {
    alias,
    hostName: config.hostName,
    port: config.port,
    user: config.user,
    identityFiles: identityFiles.length > 0 ? identityFiles : DEFAULT_IDENTITIES.map((path) => config.path(path)),
    identitiesOnly: config.flag('identitiesonly') ?? false,
    agentSocket: agentSocketOf(config, sources),
    authMethods: methods.filter((method) => {
      const keyword = AUTH_SWITCHES[method];
      return keyword && !/^(no|false)$/i.test(config.word(keyword) ?? '');
    }),
    batchMode: config.flag('batchmode') ?? false,
    userKnownHosts: paths('userknownhostsfile', ['~/.ssh/known_hosts', '~/.ssh/known_hosts2']),
    globalKnownHosts: paths('globalknownhostsfile', ['/etc/ssh/ssh_known_hosts', '/etc/ssh/ssh_known_hosts2']),
    hostKeyAlias: config.word('hostkeyalias')?.toLowerCase(),
    hashKnownHosts: config.flag('hashknownhosts') ?? false,
    onUnknownKey: /^(accept-new|no|off|false)$/.test(strictness) ? 'accept' : strictness === 'ask' ? 'ask' : 'refuse',
    proxyCommand: config.proxyCommand,
    connectSeconds: config.seconds('connecttimeout'),
    keepalive: {
      seconds: config.seconds('serveraliveinterval') ?? 10,
      misses: config.number('serveralivecountmax') || 3,
    },
  };
}

function agentSocketOf(config: HostConfig, { env }: ConfigSources): string | undefined {
  const written = config.word('identityagent') ?? 'SSH_AUTH_SOCK';
  if (written === 'none') return undefined;
  const variable = /^(?:\$(\w+)|(SSH_AUTH_SOCK))$/.exec(written);
  return (variable ? env[variable[1] ?? written] : config.path(written)) || undefined;
}
