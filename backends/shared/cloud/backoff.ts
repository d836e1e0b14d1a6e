import { setTimeout as delay } from 'node:timers/promises';

const TRIES = 6;
const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 60_000;

export type Backoff = {
  /** Whether the error may pass: a number is how many milliseconds the provider asked us to wait. */
  passing(error: unknown): boolean | number;
  signal?: AbortSignal | undefined;
};

/** Repeats `attempt`, which must be safe to repeat, while it fails for a reason that may pass. Tries count from 0. */
export async function withBackoff<Result>(
  attempt: (tries: number) => Promise<Result>,
  { passing, signal }: Backoff,
): Promise<Result> {
  for (let tries = 0; ; tries++) {
    signal?.throwIfAborted();
    try {
      return await attempt(tries);
    } catch (error) {
      const verdict = tries + 1 < TRIES && !signal?.aborted && passing(error);
      const askedMs = typeof verdict === 'number' ? verdict : 0;
      if (verdict === false || askedMs > LONGEST_WAIT_MS) throw error;
      // The jitter keeps parallel jobs, which were all refused together, from all coming back together.
      await delay(askedMs + FIRST_WAIT_MS * 2 ** tries * (0.5 + Math.random() / 2), undefined, { signal });
    }
  }
}
