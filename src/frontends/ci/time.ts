import { Countdown } from '../../base/waiting.ts';

/** `work` gets a signal that also fires when the time is up. */
export async function withDeadline<Result>(
  signal: AbortSignal,
  milliseconds: number,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const late = new AbortController();
  const timer = new Countdown(milliseconds, () => late.abort());
  return work(AbortSignal.any([signal, late.signal])).finally(() => timer.cancel());
}

export function stopwatch(): () => number {
  const began = performance.now();
  return () => Math.round(performance.now() - began);
}
