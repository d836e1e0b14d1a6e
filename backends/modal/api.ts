import { AsyncLocalStorage } from 'node:async_hooks';
import type { App, ModalClient, ModalClientParams, Sandbox } from 'modal';
import {
  CordonError,
  countdownSignal,
  type DriverContext,
  loadSdk,
  messageOf,
  refusedCredentials,
  withBackoff,
} from '../kit.ts';
import { CREDENTIALS_FIX, readProfile, underProfile } from './profile.ts';

type Sdk = typeof import('modal');
type Middleware = NonNullable<ModalClientParams['grpcMiddleware']>[number];

const APP = 'cordon';
const LONGEST_THROTTLE_SECONDS = 60;
const CALL_LIMIT_MS = 90_000;
/** The SDK has repeated a call before it fails, so Cordon's own repeats end this long after that. */
const PATIENCE_MS = 5000;

const GRPC = { unknown: 2, deadline: 4, notFound: 5, denied: 7, exhausted: 8, internal: 13, unavailable: 14, who: 16 };
const PASSING = [GRPC.unknown, GRPC.deadline, GRPC.exhausted, GRPC.internal, GRPC.unavailable];

const statusOf = (error: unknown): number =>
  error instanceof Error && 'code' in error && typeof error.code === 'number' ? error.code : 0;

const cancellation = new AsyncLocalStorage<AbortSignal | undefined>();

/** The SDK's methods take neither a signal nor a time limit, but the calls under them do. */
const bounded: Middleware = async function* (call, options) {
  const signal = options.signal ?? cancellation.getStore();
  const limit = call.responseStream ? {} : { timeoutMs: CALL_LIMIT_MS };
  return yield* call.next(call.request, { ...limit, ...options, ...(signal ? { signal } : {}) });
};

function explain(what: string, cause: unknown): CordonError {
  if (cause instanceof CordonError) return cause;
  const details = cause instanceof Error && 'details' in cause && cause.details ? String(cause.details) : undefined;
  const said = (details ?? messageOf(cause))
    .replace(/\s+/g, ' ')
    .slice(0, 400)
    .replace(/[. ]+$/, '');
  const status = statusOf(cause);
  if (status === GRPC.who || status === GRPC.denied) return refusedCredentials('Modal', said, CREDENTIALS_FIX);
  if (status === GRPC.unavailable || status === GRPC.deadline) {
    const message = `Cannot reach Modal to ${what}: ${said}. Check the network, or try again later.`;
    return new CordonError('BACKEND_UNREACHABLE', message, { cause });
  }
  const advice = PASSING.includes(status) ? ' Try again later.' : '';
  return new CordonError('BACKEND_FAILED', `Modal could not ${what}: ${said}.${advice}`, { cause });
}

/** Modal's client, with Cordon's settings, retries and errors. */
export class ModalApi {
  readonly sdk: Sdk;
  readonly client: ModalClient;
  #app: App | undefined;

  private constructor(sdk: Sdk, client: ModalClient) {
    this.sdk = sdk;
    this.client = client;
  }

  /** Makes no request. */
  static async connect(context: DriverContext, progress: (text: string) => void = () => {}): Promise<ModalApi> {
    const sdk = await loadSdk('modal', 'modal@0.11.2', () => import('modal'));
    const profile = await readProfile(context);
    // Its own logger prints, and among a command's output.
    const logger = { debug: () => {}, info: () => {}, warn: (text: string) => progress(`Modal: ${text}`) };
    const settings: ModalClientParams = {
      logger: { ...logger, error: logger.warn },
      logLevel: 'warn',
      maxThrottleWaitSecs: LONGEST_THROTTLE_SECONDS,
      grpcMiddleware: [bounded],
    };
    try {
      return new ModalApi(
        sdk,
        underProfile(profile, () => new sdk.ModalClient(settings)),
      );
    } catch (cause) {
      const fix = 'Check the MODAL_ variables and ~/.modal.toml.';
      throw new CordonError('CONFIG', `Modal's settings cannot be used (${messageOf(cause)}). ${fix}`, { cause });
    }
  }

  /** `what` continues "could not …". The attempt must be safe to repeat. */
  call<Result>(what: string, attempt: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    let deadline: number | undefined;
    const passing = (error: unknown): boolean => {
      deadline ??= Date.now() + PATIENCE_MS;
      return PASSING.includes(statusOf(error)) && Date.now() < deadline;
    };
    return withBackoff(() => cancellation.run(signal, attempt), { passing, signal }).catch((error: unknown) => {
      throw explain(what, error);
    });
  }

  /** As `call`, but undefined if Modal has no such thing. */
  find<Result>(what: string, attempt: () => Promise<Result>, signal?: AbortSignal): Promise<Result | undefined> {
    const unlessMissing = (error: unknown): undefined => {
      if (error instanceof this.sdk.NotFoundError || statusOf(error) === GRPC.notFound) return undefined;
      throw error;
    };
    return this.call(what, () => attempt().catch(unlessMissing), signal);
  }

  async app(signal: AbortSignal): Promise<App> {
    const open = (): Promise<App> => this.client.apps.fromName(APP, { createIfMissing: true });
    this.#app ??= await this.call(`open the app ${APP}`, open, signal);
    return this.#app;
  }

  running(name: string, signal?: AbortSignal): Promise<Sandbox | undefined> {
    return this.find('look for the sandbox', () => this.client.sandboxes.fromName(APP, name), signal);
  }

  /** Only running ones: Modal lists no others. */
  async tagged(tags: Record<string, string>): Promise<{ sandbox: Sandbox; tags: Record<string, string> }[]> {
    const found = await this.find('list sandboxes', async () => {
      const { appId } = await this.client.apps.fromName(APP);
      const all = [];
      for await (const sandbox of this.client.sandboxes.list({ appId, tags })) {
        all.push({ sandbox, tags: (await this.find('read its tags', () => sandbox.getTags())) ?? {} });
      }
      return all;
    });
    return found ?? [];
  }

  /** Waits for the end, since until then the name is taken and there is no exit snapshot. */
  async terminate(sandbox: Sandbox): Promise<void> {
    const limit = countdownSignal(CALL_LIMIT_MS);
    await this.find('stop the sandbox', () => sandbox.terminate({ wait: true }), limit);
  }
}
