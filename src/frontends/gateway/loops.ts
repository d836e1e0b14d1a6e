import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, retry } from '../../base/waiting.ts';
import { PlatformError } from './adapter.ts';

/** It ends early, and without an error, when the signal aborts. */
export const pause = (ms: number, signal: AbortSignal): Promise<void> =>
  sleep(ms, undefined, { signal }).catch(() => {});

/** Tries again for as long as the platform's trouble is of the passing kind. */
export async function withRetries<Result>(
  call: () => Promise<Result>,
  signal: AbortSignal,
  log: (text: string) => void,
): Promise<Result> {
  let told = '';
  const waitAfter = (error: unknown, tries: number): number | undefined => {
    if (!(error instanceof PlatformError) || error.kind !== 'passing') return undefined;
    if (error.message !== told) log(`${error.message} Trying again.`);
    told = error.message;
    return error.retryAfterMs ?? backoffMs(tries);
  };
  return retry(call, { waitAfter, signal });
}

/** Runs loops that end only when their signal aborts. The first to end ends the rest, and its failure is thrown. */
export async function runLoops(
  signal: AbortSignal,
  loops: readonly ((signal: AbortSignal) => Promise<void>)[],
): Promise<void> {
  const ended = new AbortController();
  const either = AbortSignal.any([signal, ended.signal]);
  // Every chat and every run listens to it.
  setMaxListeners(0, either);
  const failures: unknown[] = [];
  await Promise.all(
    loops.map(async (loop) => {
      await loop(either).catch((error) => either.aborted || failures.push(error));
      ended.abort();
    }),
  );
  if (failures.length > 0) throw failures[0];
}
