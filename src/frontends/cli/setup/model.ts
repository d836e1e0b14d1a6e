import { CordonError } from '../../../base/errors.ts';
import type { ModelChoice, Settings } from '../../../config/settings.ts';
import { checkContext } from '../../../model/context-check.ts';
import { candidateRoots, resolveEndpoint } from '../../../model/endpoint.ts';
import { hasModel, listModels, openModel } from '../../../model/open.ts';
import { PRESETS } from '../../../model/presets.ts';
import { progress } from '../output.ts';
import type { Guide } from './guide.ts';

/** A model that has answered. `keys` were typed, and are not saved yet. */
type Picked = { choice: ModelChoice; keys: Record<string, string> };
type Context = { settings: Settings; guide: Guide; signal: AbortSignal };

const OWN_KEY = 'CORDON_MODEL_API_KEY';
const NOT_FOR_CHAT = /embed|rerank|whisper|tts|dall-e|moderation/i;
/** A local server may have to load the model first. */
const TRIAL_SILENCE_MS = 120_000;
/** Offered because some servers refuse a model that cannot call tools. */
const TRIAL_TOOL = { name: 'ready', description: 'Say so.', parameters: { type: 'object', properties: {} } };

async function askForSource(found: readonly ModelSource[], guide: Guide): Promise<ModelChoice> {
  const others = Object.entries(PRESETS)
    .filter(([provider]) => !found.some(({ choice }) => choice.provider === provider))
    .map(([provider, { label }]): ModelSource => ({ label, choice: { provider } }));
  const sources = [...found, ...others, { label: 'Another server, by its address', choice: undefined }];
  const choices = sources.map(({ choice, ...shown }) => ({ ...shown, value: choice }));
  const choice = await guide.choose('Where does the model run?', choices);
  return choice ?? { provider: 'custom', baseUrl: await guide.text('Its address, such as http://127.0.0.1:8080/v1') };
}

async function withKey(choice: ModelChoice, { settings, guide }: Context, isRetry: boolean): Promise<Picked> {
  const { env, models } = settings;
  const preset = PRESETS[choice.provider ?? ''];
  const entry = models.providers[choice.provider?.replace(/^custom:/, '') ?? ''];
  const needed = choice.keyEnv ?? entry?.keyEnv ?? (preset?.selfHosted ? undefined : preset?.keyEnv);
  // A key in `.env` may be what failed. One that is exported would win over any that is typed.
  const variables = isRetry ? process.env : env;
  const hasKey = choice.apiKey ?? entry?.apiKey ?? variables[needed ?? '']?.trim();
  if (!guide.canAsk || hasKey || !(needed || choice.baseUrl)) return { choice, keys: {} };
  const keep = env[needed ?? ''] ? ', or Enter to keep the saved one' : '';
  const key = await guide.secret(
    needed ? `The key, to be saved as ${needed}${keep}` : 'Its key, or Enter if it needs none',
  );
  if (!key) return { choice, keys: {} };
  return needed
    ? { choice, keys: { [needed]: key } }
    : { choice: { ...choice, keyEnv: OWN_KEY }, keys: { [OWN_KEY]: key } };
}

async function nameModel({ choice, keys }: Picked, { settings, guide, signal }: Context): Promise<string> {
  const [models, env] = [
    { ...settings.models, main: choice },
    { ...settings.env, ...keys },
  ];
  const { model, url } = resolveEndpoint('main', models, env);
  if (model) return model;
  const listed = await listModels(models, env, signal).catch((error: unknown) => {
    if (!guide.canAsk || signal.aborted || !(error instanceof CordonError)) throw error;
    guide.tell({ level: 'warning', text: `Its models could not be listed. ${error.message}` });
    return [];
  });
  const [first, ...rest] = listed.filter((name) => !NOT_FOR_CHAT.test(name));
  if (first && rest.length === 0) return first;
  if (guide.canAsk && !first) return guide.text("The model's name");
  if (guide.canAsk)
    return guide.choose(
      'Which model?',
      [first ?? '', ...rest].map((name) => ({ value: name, label: name })),
    );
  // Elsewhere a guess could cost money.
  if (first && isLoopback(url)) return first;
  const offer = first ? ` It offers: ${[first, ...rest].slice(0, 40).join(', ')}.` : '';
  throw new CordonError('CONFIG', `Name a model of ${url.host} with --model.${offer}`);
}

/** By the code that chat uses, so that an address which works here works there. */
async function tryModel(source: ModelChoice, context: Context, isRetry: boolean): Promise<Picked> {
  const { settings, guide, signal } = context;
  const keyed = await withKey(source, context, isRetry);
  const choice = { ...keyed.choice, model: await nameModel(keyed, context) };
  const models = { ...settings.models, main: { timeoutMs: TRIAL_SILENCE_MS, ...choice } };
  const env = { ...settings.env, ...keyed.keys };
  const model = await openModel('main', models, env);
  progress(`Asking ${model.name} for a word`);
  const messages = [{ role: 'user', content: 'Reply with one word: ready' }] as const;
  await model
    .complete({ system: 'This is a connection test.', messages, tools: [TRIAL_TOOL], signal, onRetry: progress })
    .finally(() => progress(''));
  const endpoint = resolveEndpoint('main', models, env);
  const { url, keySource } = endpoint;
  guide.tell({
    level: 'ok',
    text: `${model.name} answers at ${url.host}${keySource ? `, with the key in ${keySource}` : ''}.`,
  });
  for (const finding of await checkContext(endpoint, env, signal)) guide.tell(finding);
  return { choice, keys: keyed.keys };
}

async function firstSource(given: ModelChoice, context: Context): Promise<ModelChoice | undefined> {
  const { settings, guide, signal } = context;
  const { main } = settings.models;
  if (given.provider || given.baseUrl) return { provider: 'custom', ...given };
  if (main.provider || main.baseUrl || hasModel('main', settings.models, settings.env)) {
    const isChanged = Object.keys(given).length > 0;
    const keeps = isChanged || !main.model || (await guide.confirm(`Keep the model ${main.model}?`));
    if (keeps) return { ...main, ...(given.keyEnv && { apiKey: undefined }), ...given };
    return askForSource(await findSources(settings, signal), guide);
  }
  const found = await findSources(settings, signal);
  const choice = guide.canAsk && found.length !== 1 ? await askForSource(found, guide) : found[0]?.choice;
  return choice && { ...choice, ...(main.model && { model: main.model }), ...given };
}

/** `given` is what the flags say. Undefined when no model works; the guide has been told why. */
export async function pickModel(given: ModelChoice, context: Context): Promise<Picked | undefined> {
  const { settings, guide, signal } = context;
  for (let source = await firstSource(given, context), isRetry = false; source; isRetry = true) {
    try {
      return await tryModel(source, context, isRetry);
    } catch (error) {
      if (!(error instanceof CordonError) || error.code === 'CANCELLED') throw error;
      guide.tell({ level: 'error', text: error.message });
    }
    if (!guide.canAsk || !(await guide.confirm('Try again, or another?'))) return undefined;
    source = await askForSource(await findSources(settings, signal), guide);
  }
  guide.tell({
    level: 'error',
    text: 'No model was found. `cordon exec` and `cordon mcp` work without one, but the agent does not.',
    fix: 'Export a key such as OPENAI_API_KEY, start a local server, or pass --base-url. Then run setup again.',
  });
  return undefined;
}

type ModelSource = { label: string /** How it was found. */; hint?: string; choice: ModelChoice };

const PROBE_MS = 5000;

const isLoopback = ({ hostname }: URL): boolean => /^(127(\.\d+){3}|\[::1\]|localhost)$/.test(hostname);

function inEnvironment({ env }: Settings): ModelSource[] {
  const isSet = (name = ''): boolean => Boolean(env[name]?.trim());
  const baseUrl = env.OPENAI_BASE_URL?.trim();
  const keyEnv = isSet('OPENAI_API_KEY') ? 'OPENAI_API_KEY' : undefined;
  const moved = { label: 'The server at OPENAI_BASE_URL', choice: { provider: 'custom', baseUrl, keyEnv } };
  // HF_TOKEN is usually there for downloads.
  const passedOver = ['huggingface', ...(baseUrl ? ['openai'] : [])];
  const keyed = Object.entries(PRESETS)
    .filter(([name, preset]) => !preset.selfHosted && isSet(preset.keyEnv) && !passedOver.includes(name))
    .map(([provider, preset]) => ({ label: preset.label, hint: `${preset.keyEnv} is set`, choice: { provider } }));
  return [...(baseUrl ? [moved] : []), ...keyed];
}

function inConfig({ models }: Settings): ModelSource[] {
  return Object.keys(models.providers)
    .filter((name) => !PRESETS[name]?.selfHosted)
    .map((name) => ({ label: name, hint: 'in your config', choice: { provider: name } }));
}

/** Anything may be listening there, so it gets no key, and is not followed elsewhere. */
async function servesModels(provider: string, { models, env }: Settings, signal: AbortSignal): Promise<boolean> {
  try {
    const endpoint = resolveEndpoint('main', { ...models, main: { provider } }, env);
    if (!isLoopback(endpoint.url)) return false;
    const response = await fetch(`${candidateRoots(endpoint)[0]}/models`, {
      redirect: 'error',
      signal: AbortSignal.any([signal, AbortSignal.timeout(PROBE_MS)]),
    });
    const { data } = (await response.json()) as { data?: unknown };
    return Array.isArray(data) && data.length > 0;
  } catch {
    return false;
  }
}

/** Each is looked for at `providers.NAME.api`, or else at its usual port. */
async function onThisMachine(settings: Settings, signal: AbortSignal): Promise<ModelSource[]> {
  const servers = Object.entries(PRESETS).filter(([, { selfHosted }]) => selfHosted);
  const found = await Promise.all(
    servers.map(async ([provider, { label }]) =>
      (await servesModels(provider, settings, signal)) ? [{ label, hint: 'running here', choice: { provider } }] : [],
    ),
  );
  return found.flat();
}

/** The likeliest first. Servers are looked for only when nothing has been set. */
async function findSources(settings: Settings, signal: AbortSignal): Promise<ModelSource[]> {
  const named = [...inConfig(settings), ...inEnvironment(settings)];
  return named.length > 0 ? named : onThisMachine(settings, signal);
}
