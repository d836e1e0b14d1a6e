import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { PlatformError } from './adapter.ts';

const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 60_000;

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
  for (let waitMs = FIRST_WAIT_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_WAIT_MS)) {
    signal.throwIfAborted();
    try {
      return await call();
    } catch (error) {
      if (signal.aborted || !(error instanceof PlatformError) || error.kind !== 'passing') throw error;
      if (error.message !== told) log(`${error.message} Trying again.`);
      told = error.message;
      await pause(error.retryAfterMs ?? waitMs, signal);
    }
  }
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
