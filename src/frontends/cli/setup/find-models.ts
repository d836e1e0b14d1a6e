import type { ModelChoice, Settings } from '../../../config/settings.ts';
import { candidateRoots, resolveEndpoint } from '../../../model/endpoint.ts';
import { PRESETS } from '../../../model/presets.ts';

export type ModelSource = { label: string /** How it was found. */; hint?: string; choice: ModelChoice };

const PROBE_MS = 5000;

export const isLoopback = ({ hostname }: URL): boolean => /^(127(\.\d+){3}|\[::1\]|localhost)$/.test(hostname);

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
export async function findSources(settings: Settings, signal: AbortSignal): Promise<ModelSource[]> {
  const named = [...inConfig(settings), ...inEnvironment(settings)];
  return named.length > 0 ? named : onThisMachine(settings, signal);
}
