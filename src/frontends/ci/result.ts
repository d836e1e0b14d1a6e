import type { UsageTotals } from '../../agent/types.ts';
import type { CiJob } from './plan.ts';

/** `error` means that Cordon or the backend failed, and not the job. */
export type JobStatus = 'passed' | 'failed' | 'blocked' | 'timed_out' | 'error' | 'cancelled' | 'skipped';

export type JobEnding = { status: JobStatus; why: string | null };

export type StepResult = JobEnding & {
  name: string;
  kind: 'run' | 'agent';
  durationMs: number;
  exitCode?: number;
  auditId?: number;
  answer?: string;
  turns?: number;
  usage?: UsageTotals;
};

export type JobResult = JobEnding &
  Pick<CiJob, 'name' | 'key' | 'matrix'> & {
    backend: string | null;
    sandboxId: string | null;
    durationMs: number;
    steps: StepResult[];
    /** Relative to the job's folder under `--out`. */
    artifacts: string[];
    patch: string | null;
    /** The end of its log. */
    output: string;
  };

export type RunResult = { status: 'passed' | 'failed' | 'error' | 'cancelled'; durationMs: number; jobs: JobResult[] };

export const PASSED: JobEnding = { status: 'passed', why: null };

export const isFailure = ({ status }: JobEnding): boolean => !['passed', 'cancelled', 'skipped'].includes(status);

export function bareResult({ name, key, matrix }: CiJob, ending: JobEnding): JobResult {
  const nothing = { backend: null, sandboxId: null, durationMs: 0, steps: [], artifacts: [], patch: null, output: '' };
  return { name, key, matrix, ...ending, ...nothing };
}

/** Whoever stops jobs gives the reason as the signal's, in words. */
export function cancelledBy({ reason }: AbortSignal): JobEnding {
  return { status: 'cancelled', why: typeof reason === 'string' ? reason : 'interrupted' };
}
