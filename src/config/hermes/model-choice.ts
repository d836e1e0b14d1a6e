// Hermes needs only a provider's name: it knows the address, finds the key among several variables, and respells the
// model. This writes all of that into the model's own section, which is then carried whole or not at all.

import type { Environment } from '../../base/environment.ts';
import { defined, type Mapping } from '../plain.ts';
import { type HermesProvider, isApiKey, PROVIDERS, providerNamed, whyUnusable } from './providers.ts';

/** What Hermes knows beside its config. */
export type Credentials = {
  /** Its own files first, then the shell. */
  sources: readonly Environment[];
  /** The provider that it last signed in to. */
  signedIn?: string | undefined;
};

export type ChoiceOutcome = { choice: Mapping; warning?: string | undefined } | { unusable: string };

const KIMI_CODE = 'https://api.kimi.com/coding';
const MAKERS: readonly (readonly [RegExp, string])[] = [
  [/^claude-/, 'anthropic'],
  [/^(gpt|o\d)\b/, 'openai'],
  [/^gem(ini|ma)-/, 'google'],
  [/^deepseek-/, 'deepseek'],
  [/^glm-/, 'z-ai'],
  [/^kimi-/, 'moonshotai'],
  [/^minimax-/, 'minimax'],
  [/^grok-/, 'x-ai'],
  [/^qwen/, 'qwen'],
  [/^mimo-/, 'xiaomi'],
  [/^trinity-/, 'arcee-ai'],
  [/^nemotron-/, 'nvidia'],
  [/^llama-/, 'meta-llama'],
  [/^step-/, 'stepfun'],
];

const textOf = (value: unknown): string | undefined => (typeof value === 'string' && value.trim()) || undefined;
const originOf = (url: string | undefined): string | undefined =>
  url && URL.canParse(url) ? new URL(url).origin : url;
const addressIn = (choice: Mapping): string | undefined =>
  textOf(choice.api ?? choice.base_url ?? choice.url)?.replace(/\/+$/, '');
const hasOwnKey = (choice: Mapping): boolean => 'api_key' in choice || 'key_env' in choice;
const keyIn = (env: Environment, { keys }: HermesProvider): string | undefined =>
  keys?.find((name) => isApiKey(env[name]));
const keyOf = (provider: HermesProvider, { sources }: Credentials): string | undefined =>
  sources.map((env) => keyIn(env, provider)).find(Boolean);
const variable = (name: string | undefined, { sources }: Credentials): string | undefined =>
  name && sources.map((env) => textOf(env[name])).find(Boolean);
const providersAt = (url: string): HermesProvider[] =>
  PROVIDERS.filter((provider) => originOf(provider.url) === originOf(url));

/** What `provider: auto` comes to. Undefined where Cordon makes the choice as well itself. */
export function guessProvider(choice: Mapping, credentials: Credentials): string | undefined {
  const address = addressIn(choice);
  if (hasOwnKey(choice)) return undefined;
  if (address) {
    const owners = providersAt(address).filter((provider) => keyOf(provider, credentials));
    const owner = owners.find(({ url }) => url === address) ?? owners[0];
    // Hermes's example config names OpenRouter's address, and Hermes passes over it when it has no key for it.
    if (owner || providersAt(address)[0]?.id !== 'openrouter') return owner?.id;
  }
  const namesClaude = /^(anthropic\/)?claude/.test(String(choice.default ?? choice.model));
  for (const env of credentials.sources) {
    if (!address && (env.OPENAI_BASE_URL || env.OPENAI_API_KEY || env.OPENROUTER_API_KEY)) return undefined;
    const found = PROVIDERS.filter((provider) => !provider.neverGuessed && keyIn(env, provider)).map(({ id }) => id);
    if (found.length > 0) return namesClaude && found.includes('anthropic') ? 'anthropic' : found[0];
  }
  return credentials.signedIn;
}

function modelName(written: string, provider: HermesProvider): string {
  const [, prefix, rest = written] = /^([^/]+)\/(.+)$/.exec(written) ?? [];
  if (provider.namesMakers) {
    const maker = prefix ? undefined : MAKERS.find(([pattern]) => pattern.test(written))?.[1];
    return maker ? `${maker}/${written}` : written;
  }
  const isOwnPrefix =
    prefix &&
    (provider.id.startsWith('opencode') || providerNamed(prefix) === provider || prefix === provider.preset?.name);
  const name = isOwnPrefix ? rest : written;
  if (provider.id === 'xiaomi') return name.toLowerCase();
  return /^(anthropic|opencode-zen)$/.test(provider.id) && name.startsWith('claude') ? name.replaceAll('.', '-') : name;
}

function transportAt(url: string | undefined): string | undefined {
  return url?.startsWith(KIMI_CODE) || /\/anthropic(\/v1)?$/.test(url ?? '') ? 'anthropic_messages' : undefined;
}

/** OpenCode serves each family of models by its maker's protocol. */
function openCodeTransport(id: string, model: string): string {
  if (model.startsWith('gpt-')) return 'responses';
  const messages = id === 'opencode-go' ? /^(minimax-|qwen)/ : /^(claude-|qwen)/;
  return messages.test(model) ? 'anthropic_messages' : 'chat_completions';
}

function addressFor(choice: Mapping, provider: HermesProvider, credentials: Credentials): string | undefined {
  const written = addressIn(choice);
  // Left from the provider before. This one's key must not go there.
  const owners = written ? providersAt(written).filter(({ keyOptional }) => !keyOptional) : [];
  const isAnothers = owners.length > 0 && !owners.includes(provider);
  // For Anthropic, Hermes also passes over any address that does not look like one of Claude's.
  const isUnlikely = provider.id === 'anthropic' && !/anthropic|claude|azure|api\.kimi\.com/.test(written ?? '');
  const isStale = (isAnothers || isUnlikely) && !hasOwnKey(choice) && keyOf(provider, credentials);
  const key = textOf(choice.api_key) ?? variable(keyOf(provider, credentials), credentials);
  const usual = provider.id === 'kimi-coding' && key?.startsWith('sk-kimi-') ? KIMI_CODE : provider.url;
  const chosen = isStale || written === provider.url ? undefined : written;
  return chosen ?? variable(provider.urlEnv, credentials)?.replace(/\/+$/, '') ?? usual;
}

function warningFor(provider: HermesProvider, address: string | undefined, hasKey: boolean): string | undefined {
  if (provider.id === 'nous' && !hasKey) {
    return 'your Nous Portal sign-in stays with Hermes. Make an API key in the portal, and set NOUS_API_KEY.';
  }
  if (provider.id === 'anthropic' && !hasKey) {
    return "Cordon cannot use a Claude subscription's sign-in. It needs an API key in ANTHROPIC_API_KEY.";
  }
  if (provider.id === 'zai' && address === provider.url) {
    return "this is Z.AI's general address. For a Coding Plan key, set base_url to https://api.z.ai/api/coding/paas/v4.";
  }
  return address?.startsWith(KIMI_CODE)
    ? 'Kimi Code admits only the agents that it knows, and may refuse Cordon.'
    : undefined;
}

function withProvider(choice: Mapping, provider: HermesProvider, credentials: Credentials): ChoiceOutcome {
  const { api: _api, url: _url, base_url: _baseUrl, ...rest } = choice;
  const address = addressFor(choice, provider, credentials);
  if (!address)
    return { unusable: `${provider.id} has no address. Set its base_url in Hermes, or run \`cordon setup\`` };
  const isPreset = provider.preset !== undefined && address === provider.url;
  const found = keyOf(provider, credentials);
  // A server of the user's own may need no key.
  const needsKey = !provider.keyOptional && originOf(address) === originOf(provider.url ?? address);
  const keyEnv = found ?? (needsKey ? (provider.preset?.keyEnv ?? provider.keys?.[0]) : undefined);
  const modelKey = 'default' in choice ? 'default' : 'model';
  const written = textOf(choice[modelKey]);
  const model = written && modelName(written, provider);
  const transport = provider.id.startsWith('opencode')
    ? openCodeTransport(provider.id, model ?? '')
    : (choice.transport ?? (choice.api_mode ? undefined : transportAt(address)));
  const settled = defined({
    provider: provider.preset?.name ?? provider.id,
    [modelKey]: model,
    // Hermes speaks Gemini's own protocol, and Cordon the one that Google serves beside it.
    base_url: isPreset ? undefined : address.replace(/\/v1beta$/, provider.id === 'gemini' ? '$&/openai' : '$&'),
    key_env: hasOwnKey(choice) || (isPreset && keyEnv === provider.preset?.keyEnv) ? undefined : keyEnv,
    transport,
  });
  return {
    choice: { ...rest, ...settled },
    warning: warningFor(provider, address, Boolean(found) || hasOwnKey(choice) || !needsKey),
  };
}

/** A model's section, with all that Hermes would have made of the provider's name. */
export function settleChoice(choice: Mapping, name: string, credentials: Credentials): ChoiceOutcome {
  const address = addressIn(choice);
  const unusable = whyUnusable(name);
  if (unusable && !(address && hasOwnKey(choice))) return { unusable };
  const provider = providerNamed(name);
  if (provider) return withProvider(choice, provider, credentials);
  const transport = choice.transport ?? (choice.api_mode ? undefined : transportAt(address));
  // Cordon finds the key by the address for its own providers only.
  const owners = address && !hasOwnKey(choice) ? providersAt(address).filter(({ preset }) => !preset) : [];
  const keyEnv = owners.map((owner) => keyOf(owner, credentials)).find(Boolean);
  return { choice: { ...choice, ...defined({ transport, key_env: keyEnv }) } };
}
