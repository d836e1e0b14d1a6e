import { setTimeout as delay } from 'node:timers/promises';
import { CordonError, codeOf } from '../../base/errors.ts';
import type { RuntimeOptions } from '../../runtime/runtime.ts';
import { Kept } from '../manager.ts';
import type { DetachedJob, JobEnding, JobSite } from './records.ts';

const POLL_MS = { first: 50, longest: 2000 };
const RECONNECTS = 20;

/** Asks again and again, less often while nothing happens. A link that drops, as when a laptop sleeps, is made anew. */
async function poll(signal: AbortSignal | undefined, ask: () => Promise<'done' | 'news' | 'quiet'>): Promise<void> {
  let pause = 0;
  let failures = 0;
  for (;;) {
    try {
      const answer = await ask();
      if (answer === 'done') return;
      failures = 0;
      pause = answer === 'news' ? POLL_MS.first : Math.min(Math.max(pause * 1.3, POLL_MS.first), POLL_MS.longest);
    } catch (error) {
      if (!codeOf(error)?.startsWith('BACKEND_') || ++failures > RECONNECTS) throw error;
      pause = POLL_MS.longest;
    }
    await delay(pause, undefined, { signal }).catch(() => {
      throw new CordonError('CANCELLED', 'Stopped watching. The job goes on.');
    });
  }
}

export type LogReader = { follow: boolean; onBytes(bytes: Buffer): Promise<void>; onGap(bytes: number): void };

export async function readJobLog(name: string, options: RuntimeOptions, reader: LogReader): Promise<DetachedJob> {
  await using kept = await Kept.open(options);
  const job = kept.job(name);
  let offset = 0;
  const next = async (site: JobSite) => {
    const { ending, from, bytes } = await site.read(offset);
    if (from > offset) reader.onGap(from - offset);
    offset = from + bytes.length;
    if (bytes.length) await reader.onBytes(bytes);
    await kept.settle(job, ending);
    if (bytes.length) return 'news';
    return ending || !reader.follow ? 'done' : 'quiet';
  };
  await kept.visit(job, 'logs', async (site) => {
    if (reader.follow) return poll(options.signal, () => next(site));
    // A log has three files. Reading on would never catch up with a job that keeps printing.
    for (let file = 0; file < 3 && (await next(site)) === 'news'; file++);
  });
  return job;
}

/** Without an ending when `timeoutMs` came first. */
export async function waitForJob(
  name: string,
  options: RuntimeOptions,
  timeoutMs = Number.POSITIVE_INFINITY,
): Promise<DetachedJob> {
  await using kept = await Kept.open(options);
  const job = kept.job(name);
  const deadline = Date.now() + timeoutMs;
  const check = async (ending: JobEnding | undefined) => {
    // `cordon stop` may have recorded the ending and removed the files since the last look.
    const known = kept.jobs.list().find(({ id }) => id === job.id);
    if (ending && (!known || known.ending)) job.ending = known?.ending ?? { status: 'cancelled', exitCode: 130 };
    await kept.settle(job, ending);
    return ending || Date.now() >= deadline ? 'done' : 'quiet';
  };
  if (!job.ending)
    await kept.visit(job, 'wait', (site) => poll(options.signal, async () => check(await site.ending())));
  return job;
}
