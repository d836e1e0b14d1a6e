import { CordonError } from '../base/errors.ts';
import type { ModelEndpoint } from './endpoint.ts';

/** The conversation no longer fits the model. Sending less may work; sending it again will not. */
export class ContextOverflowError extends CordonError {
  constructor(message: string) {
    super('MODEL', message);
  }
}

/** Why one attempt gave no reply. `detail` is the server's or the system's own words. */
export type ModelFailure = { url: string; detail: string } & (
  | { kind: 'refused'; status: number; retryAfterMs: number | undefined }
  | { kind: 'not_an_api' }
  | { kind: 'redirected' }
  | { kind: 'unreachable' }
  | { kind: 'stalled' }
  | { kind: 'broken' }
);

export class RequestError extends CordonError {
  readonly #failure: ModelFailure;

  constructor(message: string, failure: ModelFailure) {
    super('MODEL', message);
    this.#failure = failure;
  }

  /** Kept out of a logged error, since the server's words may quote the key. */
  get failure(): ModelFailure {
    return this.#failure;
  }
}

const OVERFLOW =
  /context[_ ](length|window|size|limit)|(prompt|input) is too long|maximum (prompt|model) length|too many (input )?tokens|input token count.*exceeds|reduce the length of the messages|exceeded model token limit|more than max tokens allowed/i;
const NEEDS_RESPONSES = /(use|only supported in) \/?v1\/responses/i;
const OUT_OF_CREDIT = /insufficient_quota|credit balance/i;
const DETAIL_LENGTH = 600;

function isOverflow(failure: ModelFailure): boolean {
  if (failure.kind === 'refused' && failure.status === 429) return false;
  return (failure.kind === 'refused' && failure.status === 413) || OVERFLOW.test(failure.detail);
}

export function isWrongRoute(failure: ModelFailure): boolean {
  return failure.kind === 'not_an_api' || (failure.kind === 'refused' && [404, 405].includes(failure.status));
}

export function needsResponses(failure: ModelFailure): boolean {
  return failure.kind === 'refused' && NEEDS_RESPONSES.test(failure.detail);
}

/** Whether a request of another form may be accepted. Servers report a chat template's refusal as 500, or even 404. */
export function mayBeFixable(failure: ModelFailure): boolean {
  if (isOverflow(failure) || needsResponses(failure)) return false;
  return failure.kind === 'broken' || (failure.kind === 'refused' && [400, 404, 422, 500].includes(failure.status));
}

/** How many attempts in all such a failure deserves. */
export function attemptsFor(failure: ModelFailure): number {
  if (isOverflow(failure) || OUT_OF_CREDIT.test(failure.detail)) return 1;
  switch (failure.kind) {
    case 'refused':
      return [408, 409, 429].includes(failure.status) || (failure.status >= 500 && failure.status !== 501) ? 6 : 1;
    case 'broken':
      return 4;
    case 'unreachable':
      return 3;
    case 'stalled':
      return 2;
    case 'not_an_api':
    case 'redirected':
      return 1;
  }
}

function whatHappened(failure: ModelFailure, detail: string): string {
  switch (failure.kind) {
    case 'refused':
      return `${failure.url} answered ${failure.status}${detail && `: ${detail}`}`;
    case 'not_an_api':
      return `${failure.url} answered with a web page, not a model's reply`;
    case 'redirected':
      return `${failure.url} redirects to ${detail}`;
    case 'unreachable':
      return `Cannot reach ${failure.url}: ${detail}`;
    case 'stalled':
      return `${failure.url} sent nothing for ${detail}`;
    case 'broken':
      return `The reply from ${failure.url} broke off: ${detail}`;
  }
}

export function describeFailure(failure: ModelFailure, { key }: ModelEndpoint): string {
  // Some servers quote the key that they refuse. A short one is a placeholder, and may be an ordinary word.
  const detail = key && key.length >= 8 ? failure.detail.replaceAll(key, '[key]') : failure.detail;
  return `${whatHappened(failure, detail.replace(/\s+/g, ' ').trim().slice(0, DETAIL_LENGTH)).replace(/\.$/, '')}.`;
}

function adviceFor(failure: ModelFailure, { keySource, model, transport }: ModelEndpoint): string {
  if (needsResponses(failure)) {
    return 'Set `model.transport: responses`, or `model.reasoning_effort: none` if the server has no such route.';
  }
  if (isWrongRoute(failure)) {
    const name = model ? `, and that it has a model named "${model}"` : '';
    return `Check the base URL (most end in /v1), that the server speaks ${transport}${name}.`;
  }
  if (OUT_OF_CREDIT.test(failure.detail)) return "Check the account's credit.";
  if (failure.kind === 'redirected')
    return 'A key never follows a redirect: if you trust that address, set the base URL to it.';
  if (failure.kind === 'unreachable') return 'Check the base URL, and that the server is running.';
  if (failure.kind === 'stalled') return "If the model is only slow, raise the provider's `request_timeout_seconds`.";
  if (failure.kind !== 'refused') return 'Try again.';
  if (/api\.responses\.write/.test(failure.detail)) {
    return 'Give the key that permission, or set `model.transport: chat_completions`.';
  }
  if (failure.status === 401 || failure.status === 403) {
    return keySource ? `Check the key in ${keySource}.` : 'No key was sent: name its variable with `key_env`.';
  }
  if (failure.retryAfterMs) return `It asks to wait ${Math.ceil(failure.retryAfterMs / 1000)} s before trying again.`;
  if (isAboutEffort(failure.detail)) return 'Change or remove `reasoning_effort` in the config.';
  return attemptsFor(failure) > 1 ? 'Try again later.' : "Check the model's name and its settings.";
}

export function errorFor(
  failure: ModelFailure,
  endpoint: ModelEndpoint,
  alsoTried: readonly string[] = [],
): CordonError {
  const what = describeFailure(failure, endpoint);
  if (isOverflow(failure)) {
    return new ContextOverflowError(
      `The conversation is too long for ${endpoint.model}. ${what} ` +
        'Shorten it, and set `model.context_length` to what the server allows.',
    );
  }
  const others = alsoTried.map((url) => ` Also tried ${url}.`).join('');
  return new RequestError(`The model request failed. ${what}${others} ${adviceFor(failure, endpoint)}`, failure);
}

const LEVELS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'];
const ABOUT_EFFORT =
  /reasoning.effort|output_config\.effort|effort parameter|reasoning is mandatory|thinking\.type\.disabled|only works in thinking mode|support thinking|unsupported value: '(none|minimal|low|medium|high|xhigh|max)'/i;

export const isAboutEffort = (complaint: string): boolean => ABOUT_EFFORT.test(complaint);

/**
 * `none` and `minimal` ask for as little thinking as the model allows. When one is refused, this is the next to try:
 * the least that the complaint lists, else `low`, and after that the model's own default.
 */
export function nextEffort(refused: string, complaint: string): string | undefined {
  const above = LEVELS.slice(LEVELS.indexOf(refused) + 1);
  const listed = /supported values are:(.*)/is.exec(complaint)?.[1];
  if (listed) return above.find((level) => new RegExp(`\\b${level}\\b`).test(listed));
  return above.includes('low') ? 'low' : undefined;
}

export const asksForLeast = (effort: string | undefined): boolean => effort === 'none' || effort === 'minimal';
