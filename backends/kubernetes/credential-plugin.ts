import { dirname, join, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import {
  CordonError,
  type DriverContext,
  findProgram,
  isWithin,
  quote,
  recordFileOf,
  refuseWritable,
  refuseWritableCommand,
  trustedEnv,
} from '../kit.ts';

type Plugin = { command?: string; args?: string[] | null; env?: { name: string; value: string | undefined }[] | null };
type User = KubeConfig['users'][number];

/** The SDK gives no way to choose the folder, and a plugin such as `python -m` loads code from the current one. */
const FROM_ROOT = ['-c', 'cd / && exec "$@"', 'sh'];

/**
 * The SDK runs a user's credential plugin on this machine, by the process's own PATH. This rewrites the entry, so that
 * neither the plugin nor what it starts is a program that a sandbox can write. `file` is where the entry came from.
 */
export function guardCredentialPlugin(user: User, file: string, context: DriverContext & { workspace?: string }): void {
  const { hostEnv, hostHome, workspace = process.cwd() } = context;
  const provider = user.authProvider?.config;
  const plugin: Plugin | undefined = user.exec ?? provider?.exec;
  if (!plugin?.command && !provider?.['cmd-path']) return;
  // The policy guards ~/.kube, wherever its links lead.
  if (!isWithin(join(hostHome, '.kube'), file))
    refuseWritable(file, `the credential plugin that ${file} names`, hostEnv, workspace);

  const own = Object.fromEntries((plugin?.env ?? []).map(({ name, value }) => [name, value]));
  const env = { ...process.env, PATH: hostEnv.PATH, CORDON_HOME: dirname(recordFileOf(hostEnv)), ...own };
  const trusted = trustedEnv(env, workspace);
  const locate = (name: string, args: string[]): string => {
    const command = name.includes('/') ? resolve(dirname(file), name) : name;
    refuseWritableCommand([command, ...args], env, workspace);
    const found = findProgram(command, env, workspace);
    if (found) return found;
    throw new CordonError(
      'CONFIG',
      `Cannot get credentials for Kubernetes: ${file} names ${name}, which is not installed. Install it, or put it on PATH.`,
    );
  };
  if (provider?.['cmd-path']) {
    // The SDK joins these two into a line for a shell.
    const args = String(provider['cmd-args'] ?? '');
    const words = [`PATH=${trusted.PATH}`, '/bin/sh', ...FROM_ROOT, locate(provider['cmd-path'], args.split(' '))];
    Object.assign(provider, { 'cmd-path': '/usr/bin/env', 'cmd-args': `${words.map(quote).join(' ')} ${args}` });
  }
  if (!plugin?.command) return;
  const args = plugin.args ?? [];
  plugin.args = [...FROM_ROOT, locate(plugin.command, args), ...args];
  plugin.command = '/bin/sh';
  plugin.env = Object.entries(trusted).map(([name, value]) => ({ name, value }));
}
