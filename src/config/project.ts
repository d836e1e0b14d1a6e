import { dirname } from 'node:path';
import { CordonError } from '../base/errors.ts';
import { isWithin } from '../base/paths.ts';
import type { PolicyLayer } from '../policy/types.ts';
import type { HeldFiles } from './held-files.ts';
import type { ConfigLocations } from './locations.ts';
import type { LoadOptions } from './settings.ts';
import { type ConfigSource, fileSource } from './source.ts';
import type { ConfigText } from './text-file.ts';
import { driverModulesOf, fingerprintOf, trustOf } from './trust.ts';
import { confine } from './untrusted.ts';
import { realPathOf } from './workspace.ts';

/** `restrictions` is absent for a file that is trusted. */
export type Part = { source: ConfigSource; restrictions?: PolicyLayer[]; ignoredDrivers?: string[] };

/** The workspace's `cordon.yaml` or the file named in its place, as far as it is trusted. */
export async function projectSource(
  file: ConfigText,
  locations: ConfigLocations & Pick<HeldFiles, 'read'>,
  { configFile, distrustWorkspace }: LoadOptions,
): Promise<Part> {
  // A path that only passes through the workspace counts too, since a link there could lead anywhere.
  const inWorkspace = (path: string): boolean =>
    isWithin(locations.workspace, realPathOf(path)) || (dirname(path) !== path && inWorkspace(dirname(path)));
  const withHermesEnv = Boolean(configFile) && !(distrustWorkspace && inWorkspace(file.path));
  const source = await fileSource(file, { ...locations, withHermesEnv });
  if (configFile && !distrustWorkspace) return { source };

  const suspect = [...source.files.map(({ path }) => path), ...driverModulesOf(source, locations.hostHome)].find(
    inWorkspace,
  );
  if (configFile && !suspect) return { source };
  const trust = trustOf(locations.home, file.path, () => fingerprintOf(source, locations.hostHome));
  if (trust === 'trusted') return { source };
  if (!configFile)
    return { ...confine(source, trust === 'changed'), ignoredDrivers: driverModulesOf(source, locations.hostHome) };
  throw new CordonError(
    'CONFIG',
    `${suspect} is inside the workspace and is not trusted, so whoever wrote the checkout could have changed it. ` +
      `Keep it outside the workspace, or review it with \`cordon trust --config ${file.path}\`.`,
  );
}

/** Only what tightens, of a file that nobody has vouched for. One that does not load adds nothing. */
export async function tighteningOf(
  file: ConfigText,
  locations: ConfigLocations & Partial<Pick<HeldFiles, 'read'>>,
): Promise<Part[]> {
  try {
    return [confine(await fileSource(file, locations), false)];
  } catch (error) {
    if (error instanceof CordonError) return [];
    throw error;
  }
}
