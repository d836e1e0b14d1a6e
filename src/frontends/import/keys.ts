import type { Environment } from '../../base/environment.ts';
import { formatDotenvEntry, parseDotenv } from '../../config/dotenv.ts';
import { ROLES } from '../../config/hermes/models.ts';
import type { LeftOut } from '../../config/hermes/translation.ts';
import { leafPaths, valueAt, withValue } from '../../config/plain.ts';
import type { ConfigText } from '../../config/text-file.ts';
import { variablesIn } from '../../config/variables.ts';

type Variables = Record<string, string>;

/** Where the user has another key in the same variable, a model keeps Hermes's: theirs was not meant for its address. */
export function keepKeysApart(config: unknown, hermes: Variables, own: Environment): unknown {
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
export function moveKeysOut(config: unknown, taken: Variables): { config: unknown; keys: Variables } {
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
export function addToDotenv(
  file: ConfigText,
  imported: Variables,
): { text: string; carried: string[]; leftOut: LeftOut[] } {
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
