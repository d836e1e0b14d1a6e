import { isDeepStrictEqual } from 'node:util';
import { defined, isMapping, type KeyPath, type Mapping, valueAt } from '../plain.ts';
import { modelSchema, providerSchema } from '../schema.ts';
import { type Credentials, guessProvider, settleChoice } from './model-choice.ts';
import { providerNamed } from './providers.ts';
import type { Translation } from './translation.ts';

export const ROLES = [['model'], ['auxiliary', 'approval'], ['auxiliary', 'compression']];

/** Other spellings that Hermes loads. Each counts only when the usual key is not set. */
const SPELLINGS = {
  ...{ api_base: 'base_url', baseUrl: 'base_url', apiKey: 'api_key', apiMode: 'api_mode' },
  ...{ api_key_env: 'key_env', keyEnv: 'key_env', apiKeyEnv: 'key_env' },
  ...{ defaultModel: 'default_model', contextLength: 'context_length' },
};

function copyKeys(translation: Translation, from: KeyPath, to: KeyPath, keys: string[]): void {
  for (const [spelling, key] of Object.entries(SPELLINGS)) {
    if (keys.includes(key)) translation.copy([...from, spelling], [...to, key]);
  }
  for (const key of keys) translation.copy([...from, key], [...to, key]);
  if (translation.peek([...from, 'key_cmd']) !== undefined) {
    translation.warnings.push(
      `${to.join('.')}: Cordon runs no key_cmd. Put the key in a variable, and name it in key_env.`,
    );
  }
}

function translateRole(translation: Translation, role: KeyPath): void {
  const isMain = role.length === 1;
  // Older configs have these at the top.
  if (isMain) for (const key of ['provider', 'base_url', 'context_length']) translation.copy(key, [...role, key]);
  if (!isMapping(translation.peek(role))) {
    translation.copy(role, valueAt(translation.config, role) ? [...role, 'default'] : role);
    return;
  }
  if (isMain && !translation.peek([...role, 'model'])) translation.copy([...role, 'name'], [...role, 'default']);
  copyKeys(translation, role, role, Object.keys(modelSchema().shape));
}

/** The provider that Hermes would use for this role. Undefined for an entry of the user's own. */
function providerOf(translation: Translation, role: KeyPath, choice: Mapping, credentials: Credentials) {
  const entries = isMapping(translation.config.providers) ? translation.config.providers : {};
  const hasAddress = (name: string): boolean => ['api', 'base_url', 'url'].some((key) => valueAt(entries, [name, key]));
  const isMain = role.length === 1;
  const fromVariable = isMain
    ? credentials.sources.map((env) => env.HERMES_INFERENCE_PROVIDER).find(Boolean)
    : undefined;
  const name = String(choice.provider ?? fromVariable ?? 'auto');
  if (hasAddress(name) || name.startsWith('custom:')) return undefined;
  const namesAddress = 'base_url' in choice;
  // An auxiliary role follows the main model, and Cordon takes a lone entry for the choice.
  const isOpen =
    isMain && ('default' in choice || 'model' in choice) && Object.keys(entries).filter(hasAddress).length !== 1;
  return (name === 'auto' && (isOpen || (isMain && namesAddress)) && guessProvider(choice, credentials)) || name;
}

function settleRole(translation: Translation, role: KeyPath, credentials: Credentials): void {
  const written = valueAt(translation.config, role);
  if (written === undefined) return;
  const choice = isMapping(written) ? written : { default: written };
  const name = providerOf(translation, role, choice, credentials);
  if (name === undefined) return;
  const mainProvider = valueAt(translation.config, ['model', 'provider']);
  const provider = providerNamed(name);
  if (role.length > 1 && provider && !choice.base_url && (provider.preset?.name ?? provider.id) === mainProvider) {
    // Under the main model's name for the provider, it runs at that model's address, with its key.
    translation.put([...role, 'provider'], mainProvider, [...role, 'provider']);
    return;
  }
  // An entry with no address only adds settings to the provider, which may be its key.
  const entry = valueAt(translation.config, ['providers', name]);
  const entryKey = isMapping(entry) && !('api_key' in choice || 'key_env' in choice) ? entry : {};
  const withKey = { ...choice, ...defined({ api_key: entryKey.api_key, key_env: entryKey.key_env }) };
  const outcome = settleChoice(withKey, name, credentials);
  const key = role.join('.');
  if ('unusable' in outcome) {
    translation.drop(role);
    translation.refuse(key, 'Cordon cannot use its provider');
    translation.warnings.push(`${key} is left out: ${outcome.unusable}.`);
    return;
  }
  if (!isDeepStrictEqual(outcome.choice, withKey)) translation.put(role, outcome.choice, role);
  if (outcome.warning) translation.warnings.push(`${key}: ${outcome.warning}`);
}

function translateProvider(translation: Translation, from: KeyPath, name: string): void {
  const to = ['providers', name];
  copyKeys(translation, from, to, Object.keys(providerSchema().shape));
  translation.copy([...from, 'model'], [...to, 'default_model']);
}

function translateProviders(translation: Translation): void {
  const providers = translation.peek('providers');
  for (const name of Object.keys(isMapping(providers) ? providers : {})) {
    translateProvider(translation, ['providers', name], name);
  }
  const older = translation.take('custom_providers');
  for (const [index, entry] of (Array.isArray(older) ? older : []).entries()) {
    // `custom:NAME` spells the entry's name in lower case, with dashes.
    const name = String(valueAt(entry, ['name']) ?? `custom-${index + 1}`)
      .trim()
      .toLowerCase()
      .replaceAll(' ', '-');
    if (valueAt(providers, [name]) === undefined) translateProvider(translation, ['custom_providers', index], name);
    else translation.refuse(`custom_providers[${index}]`, `providers.${name} has the same name`);
  }
}

export function translateModels(translation: Translation, credentials: Credentials): void {
  for (const role of ROLES) translateRole(translation, role);
  translateProviders(translation);
  for (const role of ROLES) settleRole(translation, role, credentials);
}
