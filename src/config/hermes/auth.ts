import { join } from 'node:path';
import { readDotenv } from '../dotenv.ts';
import { valueAt } from '../plain.ts';
import { readOrEmpty } from '../text-file.ts';
import { isApiKey, PROVIDERS } from './providers.ts';

/** `values` are those of `.env`, with the API keys that `hermes auth add` saved, under their usual variables. */
export type HermesKeys = { values: Record<string, string>; notices: string[]; signedIn?: string | undefined };

const textAt = (root: unknown, ...keyPath: string[]): string | undefined => {
  const value = valueAt(root, keyPath);
  return typeof value === 'string' && value ? value : undefined;
};

function savedVariables(auth: unknown, dotenv: Record<string, string>): Record<string, string> {
  const saved: Record<string, string> = {};
  for (const { id, keys = [], url, urlEnv } of PROVIDERS) {
    const pool = valueAt(auth, ['credential_pool', id]);
    const entry = (Array.isArray(pool) ? pool : []).find(
      (each) => textAt(each, 'auth_type') === 'api_key' && textAt(each, 'source')?.startsWith('manual'),
    );
    const key = textAt(entry, 'access_token');
    const isUsed = keys[0] && isApiKey(key) && !keys.some((name) => isApiKey(dotenv[name]));
    if (isUsed && keys[0]) saved[keys[0]] = key;
    // Hermes tries each of Z.AI's addresses with the key, and remembers the one that took it.
    const address =
      textAt(auth, 'providers', id, 'detected_endpoint', 'base_url') ??
      (isUsed ? textAt(entry, 'base_url') : undefined);
    if (urlEnv && address && address !== url && !dotenv[urlEnv]) saved[urlEnv] = address;
  }
  return saved;
}

/** Takes no sign-in from `auth.json`: Hermes renews those, and a second user of one would end it. */
export function readHermesKeys(hermesHome: string): HermesKeys {
  const { values, notices } = readDotenv(join(hermesHome, '.env'));
  const path = join(hermesHome, 'auth.json');
  let auth: unknown;
  try {
    auth = JSON.parse(readOrEmpty(path).text || '{}');
  } catch {
    // The parser's message would quote the file.
    return { values, notices: [...notices, `${path} cannot be read as JSON, so no key in it is used.`] };
  }
  return { values: { ...values, ...savedVariables(auth, values) }, notices, signedIn: textAt(auth, 'active_provider') };
}
