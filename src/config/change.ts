import { CordonError } from '../base/errors.ts';
import { setValue } from './edit.ts';
import { loadSettings } from './load.ts';
import { findLocations } from './locations.ts';
import type { LoadOptions, Settings } from './settings.ts';

/**
 * Sets or removes one key in the named config file, or else the user's, if the result still loads and passes `check`.
 * Resolves to the file's path.
 */
export async function changeConfig(
  options: LoadOptions,
  keyPath: readonly string[],
  value: unknown,
  check?: (settings: Settings) => Promise<void>,
): Promise<string> {
  const locations = findLocations(options);
  const file = options.configFile ? locations.projectFile : locations.userConfigFile;
  // The file must hold up alone, without the workspace's or a choice of backend that hides a mistake in it.
  const env = { ...(options.env ?? process.env), CORDON_BACKEND: '' };
  await setValue(file, keyPath, value, async (unsaved) => {
    try {
      const settings = await loadSettings({ ...options, backend: undefined, configFile: file, env }, { unsaved });
      await check?.(settings);
    } catch (cause) {
      // The message may name a line that only the unsaved text has.
      if (!(cause instanceof CordonError)) throw cause;
      throw new CordonError(cause.code, `${cause.message}\nThe file was not changed.`, { cause });
    }
  });
  return file;
}
