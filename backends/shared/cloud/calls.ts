// Calls to a provider's API. One that fails for a passing reason is repeated, and any other becomes a `CordonError`
// that names the provider, what was being done and the fix.
import { CordonError, type ErrorCode, messageOf } from '../../../src/base/errors.ts';
import { retryAfterMs, withBackoff } from '../../../src/base/waiting.ts';

/** A request that failed. It has no status if no answer came. */
export type ServiceFailure = { status: number | undefined; said: string; retryAfter?: string | null | undefined };

export type Service = {
  title: string;
  credentialsFix: string;
  /** Undefined for an error that is not a request's. */
  failureOf(error: unknown): ServiceFailure | undefined;
};

export type ServiceCallOptions = {
  signal?: AbortSignal | undefined;
  /** Which failures are worth another try, where that is not `isTransient`. */
  repeatIf?(failure: ServiceFailure): boolean;
};

export class RequestFailed extends CordonError {
  readonly status: number | undefined;

  constructor(code: ErrorCode, message: string, status: number | undefined, cause: unknown) {
    super(code, message, { cause });
    this.status = status;
  }
}

export const isTransient = ({ status }: ServiceFailure): boolean =>
  status === undefined || status === 429 || status >= 500;

/** For `catch`: these statuses become undefined. */
export const ignoreStatus =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (error instanceof RequestFailed && statuses.includes(error.status ?? 0)) return undefined;
    throw error;
  };

function explain({ title, credentialsFix, failureOf }: Service, what: string, error: unknown): CordonError {
  if (error instanceof CordonError) return error;
  const failure = failureOf(error);
  if (!failure)
    return new CordonError('BACKEND_FAILED', `${title} could not ${what}: ${messageOf(error)}`, { cause: error });
  const { status, retryAfter } = failure;
  const said = failure.said
    .replace(/\s+/g, ' ')
    .slice(0, 300)
    .replace(/[. ]+$/, '');
  if (status === 401 || status === 403) return refusedCredentials(title, said, credentialsFix);
  if (status === undefined) {
    const message = `Cannot reach ${title} to ${what}: ${said}. Check the network.`;
    return new RequestFailed('BACKEND_UNREACHABLE', message, status, error);
  }
  const seconds = Math.ceil((retryAfterMs(retryAfter) ?? 0) / 1000);
  const advice = isTransient(failure) ? ` Try again ${seconds ? `in ${seconds} seconds` : 'later'}.` : '';
  return new RequestFailed(
    'BACKEND_FAILED',
    `${title} could not ${what} (HTTP ${status}): ${said}.${advice}`,
    status,
    error,
  );
}

/** `what` continues "could not …". The attempt must be safe to repeat. It rejects with a `CordonError`. */
export type ServiceCall = <Result>(
  what: string,
  attempt: (tries: number) => Promise<Result>,
  options?: ServiceCallOptions,
) => Promise<Result>;

export function serviceCaller(service: Service): ServiceCall {
  return (what, attempt, { signal, repeatIf = isTransient } = {}) => {
    const passing = (error: unknown): false | number => {
      const failure = error instanceof CordonError ? undefined : service.failureOf(error);
      return failure !== undefined && repeatIf(failure) && (retryAfterMs(failure.retryAfter) ?? 0);
    };
    return withBackoff(attempt, { passing, signal }).catch((error: unknown) => {
      throw explain(service, what, error);
    });
  };
}

/** `fix` is a sentence that names the variables to set. */
export function missingCredentials(backend: string, fix: string): CordonError {
  return new CordonError('CONFIG', `The ${backend} backend has no credentials. ${fix}`);
}

export function refusedCredentials(provider: string, said: string, fix: string): CordonError {
  return new CordonError('BACKEND_UNREACHABLE', `${provider} refused the credentials: ${said}. ${fix}`);
}
