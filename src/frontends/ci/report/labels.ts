import { shorten } from '../../../base/text/format.ts';
import type { CiJob } from '../plan.ts';
import type { JobResult, JobStatus } from '../result.ts';

export const COLOURS = {
  passed: 'green',
  failed: 'red',
  blocked: 'red',
  timed_out: 'red',
  error: 'red',
  cancelled: 'yellow',
  skipped: 'yellow',
} as const satisfies Record<JobStatus, string>;

export const wordFor = (status: JobStatus): string => status.replace('_', ' ');

export function timeOf(milliseconds: number): string {
  const seconds = Math.round(milliseconds / 100) / 10;
  return seconds < 60
    ? `${seconds}s`
    : `${Math.floor(seconds / 60)}m${String(Math.floor(seconds % 60)).padStart(2, '0')}s`;
}

/** `test-2 (shard=2)`. */
export function titleOf({ name, matrix }: Pick<CiJob, 'name' | 'matrix'>): string {
  const values = Object.entries(matrix).map(([axis, value]) => `${axis}=${value}`);
  return values.length > 0 ? `${name} (${shorten(values.join(', '), 80)})` : name;
}

/** `3 passed`, `1 failed`, for each status that occurs. */
export function tallyOf(results: readonly JobResult[]): string[] {
  return (Object.keys(COLOURS) as JobStatus[]).flatMap((status) => {
    const count = results.filter((result) => result.status === status).length;
    return count > 0 ? [`${count} ${wordFor(status)}`] : [];
  });
}
