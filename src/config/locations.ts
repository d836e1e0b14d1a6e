import { join } from 'node:path';
import { CordonError } from '../base/errors.ts';
import { isWithin } from '../base/paths.ts';
import { readDotenv } from './dotenv.ts';
import { expandPath, hostHomeOf, resolveHome } from './home.ts';
import { defined } from './plain.ts';
import type { LoadOptions, Settings } from './settings.ts';
import { currentFolder, findWorkspace } from './workspace.ts';

export const MACHINE_FILE = '/etc/cordon/policy.yaml';

/** What is known before any config file is read. */
export type ConfigLocations = Pick<
  Settings,
  'home' | 'userConfigFile' | 'env' | 'hostHome' | 'workspace' | 'cwd' | 'notices'
> & {
  /** The folder that Cordon was started in, which paths in options start from. */
  here: string;
  /** The named config file, or else the workspace's `cordon.yaml`. */
  projectFile: string;
  /** The variables that only the profile's `.env` sets. */
  dotenvNames: string[];
};

/** An unset variable in `--config "$FILE"` must not mean the defaults. */
function refuseEmpty(path: string | undefined, role: string): void {
  if (path === '') throw new CordonError('CONFIG', `The name of the ${role} is empty. Give a path, or leave it out.`);
}

export function findLocations(options: LoadOptions): ConfigLocations {
  refuseEmpty(options.workspace, 'workspace');
  refuseEmpty(options.configFile, 'config file');
  const hostEnv = options.env ?? process.env;
  const hostHome = hostHomeOf(hostEnv);
  const here = currentFolder(options.cwd);
  const home = resolveHome({ env: hostEnv, profile: options.profile });
  const workspace = findWorkspace(here, options.workspace, hostHome);
  const dotenv = readDotenv(join(home, '.env'));
  return {
    home,
    userConfigFile: join(home, 'config.yaml'),
    env: { ...dotenv.values, ...defined(hostEnv) },
    dotenvNames: Object.keys(dotenv.values).filter((name) => hostEnv[name] === undefined),
    hostHome,
    workspace,
    here,
    cwd: isWithin(workspace, here) ? here : workspace,
    projectFile: options.configFile ? expandPath(options.configFile, here, hostHome) : join(workspace, 'cordon.yaml'),
    notices: dotenv.notices,
  };
}
