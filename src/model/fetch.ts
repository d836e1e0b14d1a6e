import type { Environment } from '../base/environment.ts';
import { CordonError } from '../base/errors.ts';
import type { ModelEndpoint } from './endpoint.ts';

/** Node's own fetch gives up on a silent server after this long. */
const BUILT_IN_SILENCE_MS = 300_000;
const THIS_MACHINE = ['localhost', '127.0.0.1', '[::1]'];

function proxyFor({ protocol, hostname }: URL, env: Environment): string {
  if (THIS_MACHINE.includes(hostname)) return '';
  const names = protocol === 'https:' ? ['https_proxy', 'HTTPS_PROXY'] : ['http_proxy', 'HTTP_PROXY'];
  const name = names.find((each) => env[each]?.trim());
  const written = name && env[name]?.trim();
  if (!written) return '';
  const proxy = written.includes('://') ? written : `http://${written}`;
  if (/^https?:/i.test(proxy) && URL.canParse(proxy)) return proxy;
  throw new CordonError('CONFIG', `${name} is not an http or https address. Write it like http://proxy:3128.`);
}

/** Node's own fetch where it will do. It knows no proxy, and cannot wait longer for a slow model. */
export async function fetchFor({ url, timeoutMs = 0 }: ModelEndpoint, env: Environment): Promise<typeof fetch> {
  const proxy = proxyFor(url, env);
  if (!proxy && timeoutMs <= BUILT_IN_SILENCE_MS) return fetch;
  const undici = await import('undici');
  const dispatcher = new undici.EnvHttpProxyAgent({
    httpProxy: proxy,
    httpsProxy: proxy,
    noProxy: env.no_proxy ?? env.NO_PROXY ?? '',
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  // The same interface, declared twice.
  const send = undici.fetch as unknown as (input: unknown, init: object) => Promise<Response>;
  return (input, init) => send(input, { ...init, dispatcher });
}
