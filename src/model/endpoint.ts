import { randomUUID } from 'node:crypto';
import type { Environment } from '../base/environment.ts';
import { CordonError, orUndefined } from '../base/errors.ts';
import type { ModelChoice, ModelSettings, ProviderSettings, Transport } from '../config/settings.ts';
import { PRESETS, type Preset } from './presets.ts';
import type { Role } from './types.ts';

/** Where one role's requests go, and with what. */
export type ModelEndpoint = {
  url: URL;
  transport: Transport;
  /** The config chose the transport, so it is never changed. */
  namesTransport: boolean;
  model: string | undefined;
  key: string | undefined;
  /** Where the key came from, for messages. */
  keySource: string | undefined;
  headers: Record<string, string>;
  extraBody: Record<string, unknown>;
  reasoningEffort: string | undefined;
  contextLength: number;
  timeoutMs: number | undefined;
};

type Provider = { entry?: ProviderSettings | undefined; preset?: Preset | undefined };

const HOSTED = Object.values(PRESETS).filter((preset) => !preset.selfHosted);
const DEFAULT_CONTEXT_LENGTH = 128_000;
const NOTHING_CONFIGURED =
  'No model is configured. Run `cordon setup`, or set OPENAI_API_KEY (with OPENAI_BASE_URL for another server) ' +
  'and name a model with --model or `model.default` in the config.';

const own = <Value>(table: Readonly<Record<string, Value>>, name: string): Value | undefined =>
  Object.hasOwn(table, name) ? table[name] : undefined;

const variable = (env: Environment, name: string | undefined): string | undefined =>
  (name && env[name]?.trim()) || undefined;

const addressOf = (preset: Preset, env: Environment): string => variable(env, preset.urlEnv) ?? preset.baseUrl;

const sameOrigin = (a: string, b: string): boolean =>
  URL.canParse(a) && URL.canParse(b) && new URL(a).origin === new URL(b).origin;

function parseUrl(written: string): URL {
  const url = URL.canParse(written) ? new URL(written) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new CordonError(
      'CONFIG',
      `The model's base URL is not an http or https address: ${written.replace(/[^/]*@/, '')}. ` +
        'Write it like http://127.0.0.1:8080/v1.',
    );
  }
  if (url.username || url.password) {
    throw new CordonError(
      'CONFIG',
      `The base URL for ${url.host} holds a user name or password. Use \`key_env\` or \`extra_headers\` instead.`,
    );
  }
  return url;
}

/** Only keys that people set for chatting are taken as a choice: HF_TOKEN, say, is usually there for downloads. */
function guessProvider(model: string, settings: ModelSettings, env: Environment): Provider {
  if (variable(env, 'OPENAI_BASE_URL')) return { preset: PRESETS.openai, entry: settings.providers.openai };
  const [only, ...others] = Object.keys(settings.providers);
  if (only && others.length === 0) return { entry: settings.providers[only], preset: own(PRESETS, only) };
  const likely = [...(model.includes('/') ? ['openrouter'] : []), ...(model.startsWith('claude') ? ['anthropic'] : [])];
  const name = [...likely, 'openai', 'anthropic', 'openrouter'].find((each) => variable(env, PRESETS[each]?.keyEnv));
  return name ? { preset: PRESETS[name], entry: settings.providers[name] } : {};
}

function findProvider(choice: ModelChoice, settings: ModelSettings, env: Environment): Provider {
  const written = choice.provider ?? 'auto';
  const name = written.replace(/^custom:/, '');
  const entry = own(settings.providers, name);
  const preset = name === written ? own(PRESETS, name.toLowerCase().replace(/[-._]/g, '')) : undefined;
  if (entry || preset) return { entry, preset };
  if (written !== 'auto' && written !== 'custom') {
    if (choice.baseUrl && name === written) return {};
    const known = [...Object.keys(settings.providers).map((each) => `custom:${each}`), ...Object.keys(PRESETS)];
    throw new CordonError(
      'CONFIG',
      `Unknown model provider "${written}". Add it under \`providers\`, or use one of: ${known.join(', ')}.`,
    );
  }
  if (choice.baseUrl) return {};
  if (written === 'auto') return guessProvider(choice.model ?? '', settings, env);
  if (variable(env, 'OPENAI_BASE_URL')) return { preset: PRESETS.openai };
  throw new CordonError('CONFIG', 'The provider `custom` needs an address. Set `model.base_url` or OPENAI_BASE_URL.');
}

/** The provider, if any, whose key belongs at this address. */
function ownerOf(baseUrl: string, named: Preset | undefined, env: Environment): Preset | undefined {
  if (named?.selfHosted) return named;
  const owners = [...(named ? [named] : []), ...HOSTED].filter((preset) => sameOrigin(addressOf(preset, env), baseUrl));
  return owners.find((preset) => variable(env, preset.keyEnv)) ?? owners[0];
}

type Key = Pick<ModelEndpoint, 'key' | 'keySource'>;

function keyFrom(keyEnv: string, env: Environment): Key {
  const key = variable(env, keyEnv);
  if (key) return { key, keySource: keyEnv };
  throw new CordonError(
    'CONFIG',
    `The model's key is missing: ${keyEnv} is not set. Export it, or put it in the .env file in Cordon's home.`,
  );
}

function findKey(layers: ProviderSettings[], preset: Preset | undefined, url: URL, env: Environment): Key {
  for (const { apiKey, keyEnv } of layers) {
    if (apiKey?.trim()) return { key: apiKey.trim(), keySource: '`api_key` in the config' };
    if (keyEnv) return keyFrom(keyEnv, env);
  }
  const required = preset && !preset.selfHosted && sameOrigin(preset.baseUrl, url.href);
  if (preset?.keyEnv && (required || variable(env, preset.keyEnv))) return keyFrom(preset.keyEnv, env);
  return { key: undefined, keySource: undefined };
}

/**
 * OpenAI's newer models take tools only through `responses`. Most servers that OPENAI_BASE_URL names lack that route,
 * and an `extra_body` that names no transport was written for chat completions.
 */
function usualTransport(url: URL, extraBody: object): Transport {
  const isOpenAi = /(^|\.)api\.openai\.com$/.test(url.hostname);
  return isOpenAi && Object.keys(extraBody).length === 0 ? 'responses' : 'chat_completions';
}

/** OpenCode Go refuses a request without a session's id, by which it routes to a warm cache. */
const requiredHeaders = (url: URL): Record<string, string> =>
  url.hostname === 'opencode.ai' ? { 'x-opencode-session': randomUUID() } : {};

function resolveChoice(choice: ModelChoice, settings: ModelSettings, env: Environment): ModelEndpoint {
  const { entry = {}, preset } = findProvider(choice, settings, env);
  const home = entry.baseUrl ?? (preset && addressOf(preset, env));
  const baseUrl = choice.baseUrl ?? home;
  if (!baseUrl) {
    const noAddress = `The provider "${choice.provider}" has no address. Set \`api\` in its entry under \`providers\`.`;
    throw new CordonError('CONFIG', (choice.provider ?? 'auto') === 'auto' ? NOTHING_CONFIGURED : noAddress);
  }
  const url = parseUrl(baseUrl);
  // A key, or a header that may hold one, goes only to the address that it was given with.
  const trusted = home === undefined || sameOrigin(home, baseUrl) ? entry : {};
  const defaults = preset ?? HOSTED.find((each) => sameOrigin(each.baseUrl, baseUrl));
  const transport = choice.transport ?? entry.transport;
  const extraBody = { ...entry.extraBody, ...choice.extraBody };
  return {
    url,
    transport: transport ?? defaults?.transport ?? usualTransport(url, extraBody),
    namesTransport: transport !== undefined,
    model: choice.model ?? choice.defaultModel ?? entry.defaultModel,
    ...findKey([choice, trusted], ownerOf(baseUrl, preset, env), url, env),
    headers: { ...requiredHeaders(url), ...trusted.headers, ...choice.headers },
    extraBody,
    reasoningEffort: choice.reasoningEffort ?? entry.reasoningEffort,
    contextLength: choice.contextLength ?? entry.contextLength ?? defaults?.contextLength ?? DEFAULT_CONTEXT_LENGTH,
    timeoutMs: choice.timeoutMs ?? entry.timeoutMs,
  };
}

/** An auxiliary role runs where the main model does, unless it names a provider or an address of its own. */
function choiceFor(role: Role, settings: ModelSettings, env: Environment): ModelChoice {
  const { main } = settings;
  if (role === 'main') return main;
  const given = Object.entries(settings[role] ?? {}).filter(([, value]) => value !== undefined && value !== '');
  const { provider, ...rest }: ModelChoice = Object.fromEntries(given);
  if (provider && !['auto', 'main', main.provider].includes(provider)) return { provider, ...rest };
  if (rest.baseUrl && !isMainAddress(rest.baseUrl, settings, env)) return rest;
  const ownKey = rest.apiKey || rest.keyEnv;
  const ownModel = rest.model && rest.model !== main.model;
  return {
    ...main,
    ...(ownKey && { apiKey: undefined, keyEnv: undefined }),
    ...(ownModel && { contextLength: undefined, reasoningEffort: undefined }),
    ...rest,
  };
}

function isMainAddress(baseUrl: string, settings: ModelSettings, env: Environment): boolean {
  return orUndefined(() => sameOrigin(resolveChoice(settings.main, settings, env).url.href, baseUrl)) ?? false;
}

/** Throws a `CONFIG` error that says what to set. The model's name may still be missing. */
export function resolveEndpoint(role: Role, settings: ModelSettings, env: Environment): ModelEndpoint {
  const endpoint = resolveChoice(choiceFor(role, settings, env), settings, env);
  // fetch would refuse it too, with the key in its message.
  if (endpoint.key && /[^\x20-\x7e]/.test(endpoint.key)) {
    throw new CordonError(
      'CONFIG',
      `The key in ${endpoint.keySource} holds a character that no key has. Copy it again.`,
    );
  }
  return { ...endpoint, model: endpoint.model ?? settings.main.model };
}

/** The roots to try, in order. The first that knows the route is kept. */
export function candidateRoots({ url, transport }: ModelEndpoint): string[] {
  const path = url.pathname.replace(/\/+$/, '').replace(/\/(chat\/completions|responses|messages)$/, '');
  const root = url.origin + path;
  // Anthropic's client adds the /v1 itself.
  if (transport === 'anthropic_messages') return [root.replace(/\/v1$/, '')];
  if (path.endsWith('/v1')) return [root];
  return path === '' ? [`${root}/v1`, root] : [root, `${root}/v1`];
}
