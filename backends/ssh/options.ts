import { existsSync } from 'node:fs';
import * as z from 'zod/mini';
import { CordonError, type OptionReader, option, type SandboxRequest } from '../kit.ts';
import { parseDestination, type Route, resolveRoute, USER_NAME } from './route.ts';

const schema = z.strictObject({
  host: z.string().check(z.refine(parseDestination, 'must be a host name, an alias or [user@]host[:port]')),
  port: z.optional(z.int().check(z.gte(1), z.lte(65_535))),
  user: z.optional(z.string().check(z.regex(USER_NAME, 'must be a user name'))),
  key: z.optional(option.text),
  known_hosts: z.optional(option.text),
  ssh_config: z.optional(option.text),
  // YAML reads a bare `~` as null.
  cwd: z.nullish(option.text),
  sandbox: z.optional(option.modeWithOff(['required', 'guard'])),
});

export type SshOptions = {
  cwd: string;
  sandbox: 'required' | 'guard' | 'off' | undefined;
  /** Reads the ssh_config files. The backend's own settings win over them, as flags do for `ssh`. */
  route(request: SandboxRequest): Route;
};

export function readOptions(reader: OptionReader): SshOptions {
  const written = reader.parse(schema);
  const [key, knownHosts, configFile] = [written.key, written.known_hosts, written.ssh_config].map(
    (path) => path && reader.path(path),
  );
  const named = parseDestination(written.host);
  const destination = {
    host: named?.host ?? written.host,
    user: written.user ?? named?.user,
    port: written.port ?? named?.port,
  };
  return {
    cwd: written.cwd ?? '~',
    sandbox: written.sandbox,
    route({ hostHome, hostEnv, workspace }) {
      if (key && !existsSync(key)) {
        throw new CordonError('CONFIG', `The SSH key ${key} does not exist. Correct the backend's key, or remove it.`);
      }
      const route = resolveRoute(destination, { home: hostHome, env: hostEnv, configFile, workspace });
      if (key) route.target.identityFiles = [...new Set([key, ...route.target.identityFiles])];
      if (knownHosts) route.target.userKnownHosts = [knownHosts];
      return route;
    },
  };
}

/** People go to a remote machine to run it, so commands are confined only when something asks for that. */
export function isConfined({ sandbox }: SshOptions, request: SandboxRequest): boolean {
  const demand =
    (request.network !== 'open' && 'policy.network') ||
    (request.copyWorkspace && 'a throwaway copy of the workspace') ||
    (request.requireSandbox && 'the policy');
  if (!demand || sandbox !== 'off') return Boolean(demand) || sandbox === 'required';
  throw new CordonError(
    'UNSUPPORTED',
    `The ssh backend has \`sandbox: off\`, but ${demand} needs commands confined. Set it to required.`,
  );
}
