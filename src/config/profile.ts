import { existsSync } from 'node:fs';
import { CordonError } from '../base/errors.ts';

/** Carrying on would run on the local backend what was meant for another, or show an empty record as the profile's. */
export function refuseMissingProfile(profile: string | undefined, home: string): void {
  if (profile === undefined || profile === 'default' || existsSync(home)) return;
  throw new CordonError(
    'CONFIG',
    `There is no profile "${profile}": ${home} does not exist. ` +
      `Check the name, or create it with \`cordon -p ${profile} config set terminal.backend local\`.`,
  );
}
