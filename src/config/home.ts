import { existsSync } from 'node:fs';
import { userInfo } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import type { Environment } from '../base/environment.ts';
import { CordonError, orUndefined } from '../base/errors.ts';
import { expandHome } from '../base/paths.ts';

const PROFILE_NAME = /^[A-Za-z0-9][\w.-]{0,63}$/;

function accountHome(): string {
  // A container may run as a number that has no account.
  return orUndefined(() => userInfo().homedir) ?? '';
}

/** A relative home would move with the current folder, and the audit and the protected paths with it. */
export function hostHomeOf(env: Environment): string {
  const home = env.HOME || process.env.HOME || accountHome();
  if (isAbsolute(home)) return resolve(home);
  const why = home ? `HOME is ${JSON.stringify(home)}` : 'HOME is not set, and this user has no account that names one';
  throw new CordonError('CONFIG', `${why}. Set HOME to the whole path of a folder.`);
}

/** An absolute path: `~` is the host's home, and a relative one starts from `baseDir`. */
export function expandPath(written: string, baseDir: string, hostHome: string): string {
  return resolve(baseDir, expandHome(written, hostHome));
}

/** The folder that holds `config.yaml`, `.env` and `state.db`. It may not exist yet. */
export function resolveHome({ env, profile }: { env: Environment; profile?: string | undefined }): string {
  const root = expandPath(env.CORDON_HOME || '~/.cordon', '.', hostHomeOf(env));
  if (profile === undefined || profile === 'default') return root;
  if (!PROFILE_NAME.test(profile)) {
    throw new CordonError(
      'INVALID_ARGUMENT',
      `${JSON.stringify(profile)} cannot name a profile. Use up to 64 letters, digits, dots, dashes and underscores.`,
    );
  }
  return join(root, 'profiles', profile);
}

/** Carrying on would run on the local backend what was meant for another, or show an empty record as the profile's. */
export function refuseMissingProfile(profile: string | undefined, home: string): void {
  if (profile === undefined || profile === 'default' || existsSync(home)) return;
  throw new CordonError(
    'CONFIG',
    `There is no profile "${profile}": ${home} does not exist. ` +
      `Check the name, or create it with \`cordon -p ${profile} config set terminal.backend local\`.`,
  );
}
