import { codeOf, messageOf } from '../base/errors.ts';
import { Countdown, LONGEST_TIMER_MS, retryAfterMs } from '../base/waiting.ts';
import type { ModelEndpoint } from './endpoint.ts';
import type { ModelFailure } from './failure.ts';
import { parseObject } from './sendable.ts';

/** One attempt's connection. A client does the protocol; what is sent, and where, is decided here. */
export type Attempt = {
  /** Options that both official clients take. */
  client: { baseURL: string; apiKey: string; maxRetries: 0; timeout: number; logLevel: 'off'; fetch: typeof fetch };
  signal: AbortSignal;
  /** Whether the stream closed with `[DONE]`, which the client swallows. */
  sawDone(): boolean;
  explain(error: unknown): ModelFailure;
  close(): void;
};

// The clients also take headers from process.env, which may hold another provider's key.
const CLIENT_HEADERS = ['accept', 'content-type', 'user-agent', 'anthropic-version'];

function headersFor({ key, transport, headers: configured }: ModelEndpoint, fromClient: Headers): Headers {
  const headers = new Headers([...fromClient].filter(([name]) => CLIENT_HEADERS.includes(name)));
  if (key && transport === 'anthropic_messages') headers.set('x-api-key', key);
  else if (key) headers.set('authorization', `Bearer ${key}`);
  for (const [name, value] of Object.entries(configured)) headers.set(name, value);
  return headers;
}

/** OpenAI adds a finer header of its own. */
function askedWaitMs(headers: Headers): number | undefined {
  const exact = Number.parseFloat(headers.get('retry-after-ms') ?? '');
  return Number.isFinite(exact) ? Math.max(exact, 0) : retryAfterMs(headers.get('retry-after'));
}

/** Servers put their words in `error.message`, `error`, `message` or `detail`. OpenRouter adds its provider's. */
function serverWords(body: unknown): string {
  if (typeof body !== 'object' || body === null) return String(body);
  const { error, message, detail, code, metadata }: Record<string, unknown> = { ...body };
  if (error && typeof error === 'object') return serverWords(error);
  const words = [message, error, detail].find((each) => typeof each === 'string') ?? JSON.stringify(body);
  const own = typeof code === 'string' ? `${words} (${code})` : String(words);
  const { raw, provider_name: provider }: Record<string, unknown> = { ...(metadata as object | undefined) };
  if (!raw) return own;
  const cause = serverWords(typeof raw === 'string' ? (parseObject(raw) ?? raw) : raw);
  return `${own}${typeof provider === 'string' ? ` (${provider})` : ''}: ${cause}`;
}

async function failureIn(response: Response, url: string): Promise<ModelFailure | undefined> {
  const { status, headers } = response;
  const isPage = headers.get('content-type')?.includes('text/html');
  if (response.ok) return isPage ? { kind: 'not_an_api', url, detail: '' } : undefined;
  const location = headers.get('location');
  if (status < 400 && location) return { kind: 'redirected', url, detail: location };
  const text = isPage ? response.statusText : await response.text();
  return {
    kind: 'refused',
    url,
    status,
    detail: serverWords(parseObject(text) ?? text),
    retryAfterMs: askedWaitMs(headers),
  };
}

function rootCause(error: unknown): string {
  if (error instanceof Error && error.cause) return rootCause(error.cause);
  if (error instanceof Error && 'error' in error && error.error) return serverWords(error.error);
  return messageOf(error) || (codeOf(error) ?? 'no reason given');
}

export function openAttempt(
  endpoint: ModelEndpoint,
  options: { root: string; silenceMs: number; signal: AbortSignal | undefined; send: typeof fetch },
): Attempt {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  let url = options.root;
  let failure: ModelFailure | undefined;
  let answered = false;
  let tail = '';

  const silence = new Countdown(options.silenceMs, () => {
    failure ??= { kind: 'stalled', url, detail: `${options.silenceMs / 1000} s` };
    abort();
  });
  const heard = (): void => {
    if (!controller.signal.aborted) silence.restart();
  };
  options.signal?.addEventListener('abort', abort);

  const watch = new TransformStream<Uint8Array, Uint8Array>({
    transform(bytes, stream) {
      heard();
      tail = (tail + Buffer.from(bytes.subarray(-32)).toString('latin1')).slice(-32);
      stream.enqueue(bytes);
    },
  });

  async function guardedFetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
    const target = new URL(String(input));
    url = target.origin + target.pathname;
    for (const [name, value] of endpoint.url.searchParams) target.searchParams.set(name, value);
    const headers = headersFor(endpoint, new Headers(init.headers));
    // fetch keeps `x-api-key` across a redirect to another host.
    const response = await options.send(target, {
      ...init,
      headers: [...headers],
      redirect: 'manual',
      signal: controller.signal,
    });
    answered = true;
    heard();
    failure ??= await failureIn(response, url);
    if (failure) throw new Error(failure.detail);
    return new Response(response.body?.pipeThrough(watch), { status: response.status, headers: [...response.headers] });
  }

  return {
    client: {
      baseURL: options.root,
      // Never sent. Without one, the clients go looking for credentials of their own.
      apiKey: 'unused',
      maxRetries: 0,
      timeout: LONGEST_TIMER_MS,
      logLevel: 'off',
      fetch: guardedFetch,
    },
    signal: controller.signal,
    sawDone: () => tail.includes('[DONE]'),
    explain: (error) => failure ?? { kind: answered ? 'broken' : 'unreachable', url, detail: rootCause(error) },
    close() {
      silence.cancel();
      options.signal?.removeEventListener('abort', abort);
      abort();
    },
  };
}
