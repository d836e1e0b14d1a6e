import { setTimeout as sleep } from 'node:timers/promises';
import { CordonError } from '../base/errors.ts';
import { type Attempt, openAttempt } from './attempt.ts';
import { candidateRoots, type ModelEndpoint } from './endpoint.ts';
import {
  attemptsFor,
  describeFailure,
  errorFor,
  isWrongRoute,
  type ModelFailure,
  mayBeFixable,
  needsResponses,
} from './failure.ts';
import type { ModelRequest } from './types.ts';

const DEFAULT_SILENCE_MS = 300_000;
const FIRST_BACKOFF_MS = 500;
const LONGEST_WAIT_MS = 120_000;

type Controls = Pick<ModelRequest, 'signal' | 'onRetry'> & {
  /** Changes what the next attempt sends, if that answers the server's complaint. True when it did. */
  adapt?(complaint: string): boolean;
};
export type Caller = <Result>(attempt: (link: Attempt) => Promise<Result>, controls: Controls) => Promise<Result>;

function stopIfCancelled(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new CordonError('CANCELLED', 'The model request was cancelled.');
}

/** Undefined when it is time to give up. */
function waitAfter(failure: ModelFailure, attemptsMade: number): number | undefined {
  if (attemptsMade >= attemptsFor(failure)) return undefined;
  const asked = failure.kind === 'refused' ? failure.retryAfterMs : undefined;
  if (asked !== undefined) return asked <= LONGEST_WAIT_MS ? asked : undefined;
  return FIRST_BACKOFF_MS * 2 ** (attemptsMade - 1) * (0.75 + Math.random() / 2);
}

/** Makes attempts until one works: it finds the API's root, drops what the server refuses, and backs off. */
export function createCaller(endpoint: ModelEndpoint, send: typeof fetch): Caller {
  const silenceMs = endpoint.timeoutMs ?? DEFAULT_SILENCE_MS;
  let knownRoots = candidateRoots(endpoint);
  let adaptations = 0;

  return async (attempt, { signal, onRetry, adapt }) => {
    const roots = [...knownRoots];
    const wrongRoutes: ModelFailure[] = [];
    let attemptsMade = 0;
    for (let root = roots.shift(); root !== undefined; ) {
      stopIfCancelled(signal);
      const link = openAttempt(endpoint, { root, silenceMs, signal, send });
      const adaptationsBefore = adaptations;
      let failure: ModelFailure;
      try {
        const result = await attempt(link);
        stopIfCancelled(signal);
        knownRoots = [root];
        return result;
      } catch (error) {
        stopIfCancelled(signal);
        failure = link.explain(error);
      } finally {
        link.close();
      }

      // A request made at the same time may have met this complaint first.
      const isOutdated = adaptations > adaptationsBefore;
      if (mayBeFixable(failure) && (isOutdated || adapt?.(failure.detail))) {
        if (!isOutdated) adaptations++;
        if (failure.kind === 'broken') onRetry?.(`${describeFailure(failure, endpoint)} Trying again.`);
        continue;
      }
      if (isWrongRoute(failure) && !needsResponses(failure)) {
        wrongRoutes.push(failure);
        root = roots.shift();
        continue;
      }
      const waitMs = waitAfter(failure, ++attemptsMade);
      if (waitMs === undefined) throw errorFor(failure, endpoint);
      onRetry?.(`${describeFailure(failure, endpoint)} Trying again in ${Math.ceil(waitMs / 1000)} s.`);
      await sleep(waitMs, undefined, { signal }).catch(() => stopIfCancelled(signal));
    }
    // A 404 that names the model comes from the right root, and is the one worth reading.
    const telling = wrongRoutes.find(({ detail }) => /model/i.test(detail)) ?? (wrongRoutes[0] as ModelFailure);
    const others = wrongRoutes.filter((each) => each !== telling).map(({ url }) => url);
    throw errorFor(telling, endpoint, others);
  };
}
