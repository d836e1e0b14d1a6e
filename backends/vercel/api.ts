import type { Sandbox } from '@vercel/sandbox';
import {
  countdownSignal,
  type Environment,
  ignoreStatus,
  isTransient,
  loadSdk,
  messageOf,
  missingCredentials,
  type ServiceCall,
  type ServiceFailure,
  serviceCaller,
} from '../kit.ts';

const CREDENTIALS_FIX =
  'Set VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID, or a fresh VERCEL_OIDC_TOKEN from `vercel env pull`.';

type Credentials = { token: string; teamId: string; projectId: string };

function fromOidc(token: string): Credentials | undefined {
  try {
    const claims = JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
    const { owner_id: teamId, project_id: projectId } = claims;
    return typeof teamId === 'string' && typeof projectId === 'string' ? { token, teamId, projectId } : undefined;
  } catch {
    return undefined;
  }
}

/** Always all three: left to look for itself, the SDK starts a login in the browser and may create a project. */
function credentialsFrom(env: Environment): Credentials {
  const names = ['VERCEL_TOKEN', 'VERCEL_TEAM_ID', 'VERCEL_PROJECT_ID'];
  const [token, teamId, projectId] = names.map((name) => env[name]?.trim());
  if (token && teamId && projectId) return { token, teamId, projectId };
  const oidc = env.VERCEL_OIDC_TOKEN?.trim();
  const credentials = oidc ? fromOidc(oidc) : undefined;
  if (credentials) return credentials;
  const unset = names.filter((name) => !env[name]?.trim());
  const problem = oidc
    ? 'VERCEL_OIDC_TOKEN is not an OIDC token. '
    : unset.length < names.length
      ? `It lacks ${unset.join(' and ')}. `
      : '';
  throw missingCredentials('vercel', problem + CREDENTIALS_FIX);
}

type Sdk = typeof import('@vercel/sandbox');

const REQUEST_LIMIT_MS = 120_000;
export const [NOT_FOUND, GONE, IN_TRANSITION] = [404, 410, 422];

/** The SDK repeats any request that fails, a create too, unless the error has this name. Repeating is left to `call`. */
class NotForTheSdkToRepeat extends Error {
  override readonly name = 'AbortError';
  readonly failure: ServiceFailure;

  constructor(failure: ServiceFailure) {
    super(failure.said);
    this.failure = failure;
  }
}

function failureOf({ status, statusText, headers }: Response, body: string | undefined): ServiceFailure {
  const retryAfter = headers.get('retry-after');
  try {
    return { status, retryAfter, said: String(JSON.parse(body ?? '').error.message ?? statusText) };
  } catch {
    return { status, retryAfter, said: statusText || 'no reason given' };
  }
}

/** For a request that ends by itself. */
export const limited = (): { signal: AbortSignal } => ({ signal: countdownSignal(REQUEST_LIMIT_MS) });

/** Vercel's SDK with one user's credentials. */
export class VercelApi {
  readonly sdk: Sdk;
  readonly access: Credentials & { fetch: typeof fetch };
  readonly call: ServiceCall;
  #clockAheadMs = 0;

  private constructor(sdk: Sdk, credentials: Credentials) {
    this.sdk = sdk;
    this.access = { ...credentials, fetch: (url, options) => this.#fetch(String(url), options) };
    this.call = serviceCaller({
      title: 'Vercel',
      credentialsFix: CREDENTIALS_FIX,
      failureOf(error) {
        if (error instanceof NotForTheSdkToRepeat) return error.failure;
        return error instanceof sdk.APIError ? failureOf(error.response, error.text) : undefined;
      },
    });
  }

  static async connect(env: Environment): Promise<VercelApi> {
    const credentials = credentialsFrom(env);
    return new VercelApi(
      await loadSdk('vercel', '@vercel/sandbox@3.9.1', () => import('@vercel/sandbox')),
      credentials,
    );
  }

  /** The time at Vercel, by which a sandbox expires. */
  get now(): number {
    return Date.now() + this.#clockAheadMs;
  }

  /** It is not woken. */
  find(name: string, signal?: AbortSignal): Promise<Sandbox | undefined> {
    const get = () => this.sdk.Sandbox.get({ ...this.access, ...limited(), name, resume: false });
    return this.call('find the sandbox', get, { signal }).catch(ignoreStatus(NOT_FOUND));
  }

  async remove(name: string): Promise<void> {
    const sandbox = await this.find(name);
    await this.call('remove the sandbox', async () => sandbox?.delete({ ...limited(), deleteOrphanSnapshots: true }), {
      repeatIf: (failure) => isTransient(failure) || failure.status === IN_TRANSITION,
    }).catch(ignoreStatus(NOT_FOUND));
  }

  async #fetch(url: string, options: RequestInit | undefined): Promise<Response> {
    const headers = new Headers(options?.headers);
    // The SDK's only telemetry: the name of the coding agent that it runs under.
    headers.set('user-agent', headers.get('user-agent')?.replace(/ agent\/\S+/, '') ?? '');
    const sending = fetch(url, { ...options, headers });
    // These carry an offset, so the SDK repeats them safely.
    if (new URL(url).pathname.endsWith('/stdin')) return sending;
    const response = await sending.catch((error: Error) => {
      throw new NotForTheSdkToRepeat({ status: undefined, said: messageOf(error.cause ?? error) });
    });
    this.#clockAheadMs = Date.parse(response.headers.get('date') ?? '') - Date.now() || 0;
    if (response.status !== 429 && response.status < 500) return response;
    throw new NotForTheSdkToRepeat(failureOf(response, await response.text().catch(() => undefined)));
  }
}
