import PQueue from 'p-queue';
import type { CiJob } from './plan.ts';
import { bareResult, cancelledBy, isFailure, type JobResult } from './result.ts';

export type JobSchedule = {
  parallel: number;
  failFast: boolean;
  signal: AbortSignal;
  /** Never rejects. `needed` are the results of the jobs that it needs. */
  run(job: CiJob, needed: JobResult[], signal: AbortSignal): Promise<JobResult>;
  onResult(result: JobResult): void;
};

/** Runs jobs that are in the order of their needs. It resolves once none is running, with results in that order. */
export function schedule(jobs: readonly CiJob[], options: JobSchedule): Promise<JobResult[]> {
  const queue = new PQueue({ concurrency: options.parallel });
  const failure = new AbortController();
  const byKey = new Map<string, Promise<JobResult>[]>();

  async function runInTurn(job: CiJob, needed: JobResult[]): Promise<JobResult> {
    // One signal for each job, or Node would warn of a leak at ten listeners.
    const signal = AbortSignal.any([options.signal, failure.signal]);
    const result = signal.aborted ? bareResult(job, cancelledBy(signal)) : await options.run(job, needed, signal);
    // Before the queue starts the next one.
    if (options.failFast && isFailure(result)) failure.abort(`${job.name} failed (--fail-fast)`);
    return result;
  }

  async function settle(job: CiJob, position: number): Promise<JobResult> {
    const needed = await Promise.all(job.needs.flatMap((key) => byKey.get(key) ?? []));
    const unmet = needed.find(isFailure) ?? needed.find(({ status }) => status !== 'passed');
    const result = unmet
      ? bareResult(job, { status: 'skipped', why: `it needs ${unmet.name}, which did not pass` })
      : await queue.add(() => runInTurn(job, needed), { priority: -position });
    options.onResult(result);
    return result;
  }

  return Promise.all(
    jobs.map((job, position) => {
      const result = settle(job, position);
      byKey.set(job.key, [...(byKey.get(job.key) ?? []), result]);
      return result;
    }),
  );
}
