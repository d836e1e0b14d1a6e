import { shorten, table } from '../../../base/text/format.ts';
import { paint } from '../../shared/format/paint.ts';
import { isFailure, type JobResult, type RunResult } from '../result.ts';
import { COLOURS, inert, statusLabel, tallyOf, timeOf, titleOf } from './text.ts';

const RECAP_LINES = 15;
const RECAP_JOBS = 5;

/** With jobs side by side, the lines that explain a failure have long scrolled away. */
function recapOf(result: JobResult): string {
  const lines = result.output.trimEnd().split('\n').slice(-RECAP_LINES);
  const heading = paint('bold', inert(`The end of ${result.name}:`));
  return `\n${heading}\n${lines.map((line) => inert(`  | ${shorten(line, 500)}\n`)).join('')}`;
}

function tableOf(jobs: readonly JobResult[]): string {
  const rows = jobs.map((job) => [
    titleOf(job),
    statusLabel(job.status),
    job.backend === null ? '' : timeOf(job.durationMs),
    shorten(job.why?.split('\n')[0] ?? '', 160),
  ]);
  const hasReasons = jobs.some(({ why }) => why);
  const [heading = '', ...lines] = inert(table([['JOB', 'RESULT', 'TIME', hasReasons ? 'WHY' : ''], ...rows])).split(
    '\n',
  );
  const column = heading.indexOf('RESULT');
  const painted = jobs.map(({ status }, row) => {
    const line = shorten(lines[row] ?? '', Math.max(process.stdout.columns ?? Infinity, column + 40));
    return (
      line.slice(0, column) + line.slice(column).replace(statusLabel(status), (word) => paint(COLOURS[status], word))
    );
  });
  return [paint('bold', heading), ...painted].join('\n');
}

/** What closes a run. */
export function markdownSummaryOf({ jobs, durationMs }: RunResult): string {
  const recapped = jobs.length > 1 ? jobs.filter((job) => isFailure(job) && job.output).slice(0, RECAP_JOBS) : [];
  return `${recapped.map(recapOf).join('')}\n${tableOf(jobs)}\n\n${tallyOf(jobs).join(', ')} in ${timeOf(durationMs)}\n`;
}
