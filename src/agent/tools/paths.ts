import { posix } from 'node:path';
import { absoluteFrom } from '../../base/paths.ts';
import type { Sandbox } from '../../sandbox/types.ts';

export const PATH_PARAMETER = {
  type: 'string',
  minLength: 1,
  description: "Absolute, or relative to the terminal's current folder",
};

export const SUDO_PARAMETER = { type: 'boolean', description: 'Act as root. The user must approve it' };

/** On the target. `..` stays as written, since it applies after links. */
export function absolute(sandbox: Sandbox, path: string): string {
  const parts = absoluteFrom({ cwd: sandbox.cwd, home: sandbox.info.home }, path).split('/');
  return `/${parts.filter((part) => part !== '' && part !== '.').join('/')}`;
}

/** The short way to name an absolute path from the current folder. */
export function shown(sandbox: Sandbox, path: string): string {
  const prefix = posix.join(sandbox.cwd, '/');
  if (!path.startsWith(prefix)) return path;
  const rest = path.slice(prefix.length);
  return rest.startsWith('~') ? `./${rest}` : rest;
}
