import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { formatDotenvEntry, parseDotenv } from '../../../config/dotenv.ts';
import { setValues } from '../../../config/edit.ts';
import { rewriteFile } from '../../../config/rewrite.ts';
import type { ModelChoice } from '../../../config/settings.ts';

/** What belongs to one server, and must not follow to another. */
const OF_THE_SERVER = [
  ...['api', 'url', 'base_url', 'key_env', 'api_key', 'transport', 'api_mode'],
  ...['default_headers', 'extra_headers', 'extra_body', 'context_length'],
];

/** Resolves to the file's path. */
export async function saveKeys(home: string, keys: Record<string, string>): Promise<string> {
  const path = join(home, '.env');
  await rewriteFile(path, async ({ text }) => {
    // Before the key is in it. A new file is private from the start.
    await chmod(path, 0o600).catch(() => {});
    const { values } = parseDotenv(text, path);
    // The last line for a name wins, so an old one can stay.
    const added = Object.entries(keys).filter(([name, key]) => values[name] !== key);
    return text.replace(/[^\n]$/, '$&\n') + added.map(([name, key]) => formatDotenvEntry(name, key)).join('');
  });
  return path;
}

/** Touches only the keys that differ from `before`. */
export function saveModel(file: string, before: ModelChoice, after: ModelChoice): Promise<void> {
  const hasMoved = before.provider !== after.provider || before.baseUrl !== after.baseUrl;
  const values = new Map<string, string | undefined>();
  if (before.model !== after.model) values.set('default', after.model).set('model', undefined);
  if (hasMoved) {
    values.set('provider', after.provider);
    for (const key of OF_THE_SERVER) values.set(key, undefined);
    values.set('base_url', after.baseUrl);
  }
  if (hasMoved || before.keyEnv !== after.keyEnv) values.set('key_env', after.keyEnv).set('api_key', undefined);
  return setValues(
    file,
    [...values].map(([key, value]) => [['model', key], value]),
  );
}
