import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Environment } from '../../base/environment.ts';
import { resolveBackends } from '../../config/backends.ts';
import { formatDotenvEntry, parseDotenv, readDotenv } from '../../config/dotenv.ts';
import { readHermesKeys } from '../../config/hermes/auth.ts';
import { ROLES } from '../../config/hermes/models.ts';
import { PROVIDERS } from '../../config/hermes/providers.ts';
import { terminalKeyOf, translateHermes, usefulVariables } from '../../config/hermes/translate.ts';
import type { LeftOut } from '../../config/hermes/translation.ts';
import { hideSecrets } from '../../config/hide.ts';
import type { ConfigLocations } from '../../config/locations.ts';
import { resolveModels } from '../../config/models.ts';
import { formatKey, isMapping, type KeyPath, leafPaths, mapLeaves, valueAt, withValue } from '../../config/plain.ts';
import { rewriteFile } from '../../config/rewrite.ts';
import type { ModelSettings } from '../../config/settings.ts';
import { checkedSource, fileSource } from '../../config/source.ts';
import { type ConfigText, readOrEmpty } from '../../config/text-file.ts';
import { variablesIn } from '../../config/variables.ts';
import { parseYaml } from '../../config/yaml-document.ts';
import { textWithItems, textWithValue } from '../../config/yaml-edit.ts';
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

/** Carried whole or not at all: half of one would join one host's address to another's key. */
const INDIVISIBLE = /^(model|(backends|providers|auxiliary|prices|workers)\..+)$/;
const GROWING_LISTS = new Set(['command_allowlist', 'approvals.deny']);

function unitsOf(value: unknown, keyPath: string[] = []): [string[], unknown][] {
  if (!isMapping(value) || INDIVISIBLE.test(keyPath.join('.'))) return [[keyPath, value]];
  return Object.entries(value).flatMap(([key, item]) => unitsOf(item, [...keyPath, key]));
}

/** Whether commands will run where they did under Hermes, once the user's own settings have been kept. */
function keepsBackend(own: unknown, imported: unknown): boolean {
  const name = String(valueAt(imported, ['terminal', 'backend']) ?? 'local');
  const agrees = (keyPath: KeyPath, value: unknown): boolean =>
    isDeepStrictEqual(valueAt(own, keyPath) ?? value, value);
  return agrees(['terminal', 'backend'], name) && agrees(['backends', name], valueAt(imported, ['backends', name]));
}

const loosens = (key: string, value: unknown): boolean =>
  key === 'terminal.env_passthrough' || (key === 'approvals.mode' && (value === 'off' || value === false));

/** The user's config with all that it lacks of the imported one. */
function addToConfig(file: ConfigText, imported: unknown): { text: string; carried: string[]; leftOut: LeftOut[] } {
  const own = parseYaml(file).value;
  const result = { text: file.text, carried: [] as string[], leftOut: [] as LeftOut[] };
  const carry = (keyPath: KeyPath, value: unknown, text: string): void => {
    if (text !== result.text)
      result.carried.push(`${formatKey(keyPath)}: ${JSON.stringify(hideSecrets(value, [], keyPath))}`);
    result.text = text;
  };
  for (const [keyPath, value] of unitsOf(imported)) {
    const key = formatKey(keyPath);
    const present = valueAt(own, keyPath) ?? undefined;
    const current = { ...file, text: result.text };
    if (GROWING_LISTS.has(key) && Array.isArray(value)) {
      carry(keyPath, value, textWithItems(current, keyPath, value.map(String)));
    } else if (present !== undefined) {
      if (!isDeepStrictEqual(present, value)) result.leftOut.push({ what: key, why: 'your config already sets it' });
    } else if (loosens(key, value) && !keepsBackend(own, imported)) {
      result.leftOut.push({ what: key, why: 'it was chosen for a backend other than the one in your config' });
    } else {
      carry(keyPath, value, textWithValue(current, keyPath, value));
    }
  }
  return result;
}

type Variables = Record<string, string>;

/** Where the user has another key in the same variable, a model keeps Hermes's: theirs was not meant for its address. */
function keepKeysApart(config: unknown, hermes: Variables, own: Environment): unknown {
  let result = config;
  for (const role of ROLES) {
    const name = String(valueAt(config, [...role, 'key_env']));
    const key = hermes[name];
    if (!key || (own[name] ?? key) === key || !valueAt(config, [...role, 'base_url'])) continue;
    result = withValue(withValue(result, [...role, 'key_env'], undefined), [...role, 'api_key'], key);
  }
  return result;
}

/** Keys written in the config move to `.env`, since people keep their config in a repository of dotfiles. */
function moveKeysOut(config: unknown, taken: Variables): { config: unknown; keys: Variables } {
  const result = { config, keys: {} as Variables };
  for (const keyPath of leafPaths(config).filter((path) => path.at(-1) === 'api_key' && path.length <= 3)) {
    const key = String(valueAt(config, keyPath));
    const owner = keyPath.slice(0, -1);
    if (variablesIn(key).length > 0) continue;
    let name = `HERMES_${owner.at(-1)?.toUpperCase().replace(/\W/g, '_')}_API_KEY`;
    while ((result.keys[name] ?? taken[name] ?? key) !== key) name = `${name}_2`;
    result.keys[name] = key;
    result.config = withValue(withValue(result.config, keyPath, undefined), [...owner, 'key_env'], name);
  }
  return result;
}

/** Variables that only make sense together, such as a server's address and its key. */
const serviceOf = (name: string): string => /^(OPENAI|ANTHROPIC|MODAL|DAYTONA|VERCEL)_/.exec(name)?.[1] ?? name;

/** The user's `.env` with the variables that it lacks. */
function addToDotenv(file: ConfigText, imported: Variables): { text: string; carried: string[]; leftOut: LeftOut[] } {
  const own = parseDotenv(file.text, file.path).values;
  const lacking = Object.entries(imported).filter(([name, value]) => own[name] !== value);
  const conflictOf = (name: string): string | undefined =>
    Object.keys(own).find((other) => serviceOf(other) === serviceOf(name) && own[other] !== imported[other]);
  const added = lacking.filter(([name]) => !conflictOf(name));
  const separator = added.length > 0 && file.text && !file.text.endsWith('\n') ? '\n' : '';
  return {
    text: file.text + separator + added.map(([name, value]) => formatDotenvEntry(name, value)).join(''),
    carried: added.map(([name]) => `${name} (in .env)`),
    leftOut: lacking
      .filter(([name]) => conflictOf(name))
      .map(([name]) => ({ what: `${name} (in .env)`, why: `your .env already sets ${conflictOf(name)}` })),
  };
}
