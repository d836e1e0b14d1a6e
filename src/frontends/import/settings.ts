import { join } from 'node:path';
import type { Environment } from '../../base/environment.ts';
import { resolveBackends } from '../../config/backends.ts';
import { parseDotenv, readDotenv } from '../../config/dotenv.ts';
import { readHermesKeys } from '../../config/hermes/auth.ts';
import { PROVIDERS } from '../../config/hermes/providers.ts';
import { terminalKeyOf, translateHermes, usefulVariables } from '../../config/hermes/translate.ts';
import type { ConfigLocations } from '../../config/locations.ts';
import { resolveModels } from '../../config/models.ts';
import { type KeyPath, mapLeaves, valueAt } from '../../config/plain.ts';
import { rewriteFile } from '../../config/rewrite.ts';
import type { ModelSettings } from '../../config/settings.ts';
import { checkedSource, fileSource } from '../../config/source.ts';
import { type ConfigText, readOrEmpty } from '../../config/text-file.ts';
import { parseYaml } from '../../config/yaml-document.ts';
import { addToConfig } from './config.ts';
import { addToDotenv, keepKeysApart, moveKeysOut } from './keys.ts';
import type { ImportPlan } from './plan.ts';

/** What would stop the first run, as lines for the user. */
export type ModelCheck = (models: ModelSettings, env: Environment) => string[];

export async function planSettings(
  hermesHome: string,
  locations: ConfigLocations,
  checkModels?: ModelCheck,
): Promise<ImportPlan> {
  const hermesFile = readOrEmpty(join(hermesHome, 'config.yaml'));
  const yaml = parseYaml(hermesFile);
  const dotenv = readHermesKeys(hermesHome);
  // The shell that runs the import may export anything. But for a model's key, only Hermes's files hold its settings.
  const { HERMES_WRITE_SAFE_ROOT, HOME } = locations.env;
  const translation = translateHermes(yaml.value, { HOME, HERMES_WRITE_SAFE_ROOT, ...dotenv.values }, hermesFile.path, {
    sources: [dotenv.values, locations.env],
    signedIn: dotenv.signedIn,
  });
  const surroundings = { hostHome: locations.hostHome, env: { ...dotenv.values, ...locations.env } };
  const locate = (keyPath: KeyPath): string => yaml.locate(translation.originOf(keyPath));
  const textAt = (keyPath: KeyPath): string | undefined => yaml.textAt(translation.originOf(keyPath));
  const checked = checkedSource(
    { value: translation.config, locate, textAt },
    hermesFile.path,
    hermesHome,
    surroundings,
  );
  const portable = mapLeaves(translation.config, (leaf, keyPath) => {
    const isRelative = keyPath[0] === 'skills' && !/^[/~$]/.test(String(leaf));
    if (isRelative) return join(hermesHome, String(leaf));
    // A name such as 4.10 was read as a number, and would be written as 4.1.
    const meant = valueAt(checked.config, keyPath);
    return typeof leaf === 'number' && typeof meant === 'string' ? meant : leaf;
  });

  const dotenvFile = join(locations.home, '.env');
  const own = readDotenv(dotenvFile).values;
  const { config, keys } = moveKeysOut(keepKeysApart(portable, dotenv.values, { ...own, ...locations.env }), own);
  const variables = usefulVariables({ ...dotenv.values, ...keys }, config);
  const toConfig = async (file: ConfigText) => {
    const added = addToConfig(file, config);
    const source = await fileSource({ ...file, text: added.text }, surroundings);
    const name = String(valueAt(source.config, ['terminal', 'backend']) ?? 'local');
    resolveBackends([source], { name, from: locate(['terminal', 'backend']) }, { ...locations, extraDrivers: [] });
    return { ...added, merged: source.config };
  };
  const newConfig = await toConfig(readOrEmpty(locations.userConfigFile));
  const newDotenv = addToDotenv(readOrEmpty(dotenvFile), variables);
  const changes = [newConfig, newDotenv];
  const envAfter = { ...parseDotenv(newDotenv.text, dotenvFile).values, ...locations.env };
  const obstacles = newConfig.merged.model ? (checkModels?.(resolveModels([newConfig.merged]), envAfter) ?? []) : [];
  const isAddressInUse = (name: string): boolean =>
    PROVIDERS.some(({ urlEnv }) => urlEnv === name) &&
    JSON.stringify(config).includes(dotenv.values[name]?.replace(/\/+$/, '') ?? name);
  const isUsed = (name: string): boolean =>
    name in variables ||
    /^HERMES_(WRITE_SAFE_ROOT|INFERENCE_PROVIDER)$/.test(name) ||
    isAddressInUse(name) ||
    Boolean(terminalKeyOf(name));

  return {
    carried: changes.flatMap((change) => change.carried),
    leftOut: [
      ...changes.flatMap((change) => change.leftOut),
      ...translation.leftOut(),
      ...Object.entries(dotenv.values).flatMap(([name, value]) =>
        !value || isUsed(name) ? [] : { what: `${name} (in .env)` },
      ),
    ],
    warnings: [...translation.warnings, ...obstacles, ...dotenv.notices],
    // Worked out again under the lock, since either file may have changed.
    async apply() {
      await rewriteFile(dotenvFile, (file) => addToDotenv(file, variables).text);
      await rewriteFile(locations.userConfigFile, async (file) => (await toConfig(file)).text);
    },
  };
}
