// Asks Ollama or llama.cpp how many tokens of context it gives the model. That is set when the server starts, and is
// often far less than the model can take. Past it, Ollama drops the oldest messages, the task among them, and answers
// as if nothing had happened.

import type { Environment } from '../base/environment.ts';
import { digits } from '../base/text/format.ts';
import { openAttempt } from './attempt.ts';
import { candidateRoots, type ModelEndpoint } from './endpoint.ts';
import { fetchFor } from './fetch.ts';
import { PRESETS } from './presets.ts';
import type { ServedContext } from './types.ts';

/** The prompt and the tools take about 3,000 tokens. With less than this, the agent does little but summarise. */
export const WORKABLE_CONTEXT = 16_384;
const ADVISED_CONTEXT = 32_768;
const QUESTION_MS = 10_000;
const LOADING_MS = 300_000;

type OllamaRunning = { models?: ({ name?: unknown; context_length?: unknown } | null)[] };
type LlamaProperties = { default_generation_settings?: { n_ctx?: unknown } };
/** Resolves to undefined unless the server answers with JSON. */
type Ask = <Answer>(path: string, body?: object) => Promise<Answer | undefined>;

const served = (server: ServedContext['server'], tokens: unknown): ServedContext | undefined =>
  typeof tokens === 'number' && tokens > 0 ? { server, tokens } : undefined;

const withTag = (name: unknown): string => `${name}${/:[^/]*$/.test(`${name}`) ? '' : ':latest'}`.toLowerCase();

async function askOllama(ask: Ask, model: string): Promise<ServedContext | undefined> {
  if (!Array.isArray((await ask<OllamaRunning>('/api/ps'))?.models)) return undefined;
  // It tells only of a loaded model, which another client may have loaded with a context of its own. A request with no
  // prompt loads it as Cordon's requests will.
  await ask('/api/generate', { model, stream: false });
  const running = (await ask<OllamaRunning>('/api/ps'))?.models;
  return served('Ollama', running?.find((each) => withTag(each?.name) === withTag(model))?.context_length);
}

async function askLlamaCpp(ask: Ask, model: string): Promise<ServedContext | undefined> {
  // The name matters to a server that routes between several models.
  const properties = await ask<LlamaProperties>(`/props?${new URLSearchParams({ model })}`);
  return served('llama.cpp', properties?.default_generation_settings?.n_ctx);
}

/** Undefined for any other server, and for one that fails: the request that follows will say why. */
export async function askServedContext(
  endpoint: ModelEndpoint,
  env: Environment,
  signal?: AbortSignal,
): Promise<ServedContext | undefined> {
  const { url, model, timeoutMs = LOADING_MS } = endpoint;
  const isHosted = Object.values(PRESETS).some((each) => !each.selfHosted && new URL(each.baseUrl).host === url.host);
  if (isHosted || !model) return undefined;
  const root = (candidateRoots(endpoint)[0] as string).replace(/\/v1$/, '');
  const send = await fetchFor(endpoint, env);

  async function ask<Answer>(path: string, body?: object): Promise<Answer | undefined> {
    if (signal?.aborted) return undefined;
    const silenceMs = body ? timeoutMs : Math.min(timeoutMs, QUESTION_MS);
    const link = openAttempt(endpoint, { root, silenceMs, signal, send });
    const post = body && {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    };
    try {
      return (await (await link.client.fetch(root + path, post)).json()) as Answer;
    } catch {
      return undefined;
    } finally {
      link.close();
    }
  }

  const [ollama, llamaCpp] = await Promise.all([askOllama(ask, model), askLlamaCpp(ask, model)]);
  return ollama ?? llamaCpp;
}

export const describeContext = ({ server, tokens }: ServedContext, model: string): string =>
  `${server} gives ${model} a context of ${digits(tokens)} tokens`;

export function howToRaise({ server, tokens }: ServedContext): string {
  const wanted = Math.max(ADVISED_CONTEXT, 2 * tokens);
  const how =
    server === 'Ollama'
      ? `Start Ollama with OLLAMA_CONTEXT_LENGTH=${wanted}, or set the context length in its app. A num_ctx in the model's Modelfile overrides both.`
      : `Start llama-server with --ctx-size ${wanted} --parallel 1.`;
  return `${how} The model must be one that takes that many.`;
}
