import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import * as z from 'zod/mini';
import { planSchedule, type ScheduleContext } from '../../agent/schedules/plan.ts';
import { Schedules } from '../../agent/schedules/schedules.ts';
import { zoneNamed } from '../../agent/schedules/timing.ts';
import type { SchedulePlan } from '../../agent/schedules/types.ts';
import { CordonError, messageOf } from '../../base/errors.ts';
import { createRedactor } from '../../base/secrets/redact.ts';
import { openStore, storeFile } from '../../base/store/store.ts';
import { valueAt } from '../../config/plain.ts';
import { readTextFile } from '../../config/text-file.ts';
import type { ImportPlan, ImportStep } from './plan.ts';

const text = z.nullish(z.string());
const number = z.union([z.number(), z.pipe(z.string().check(z.regex(/^\d+$/)), z.transform(Number))]);
const count = z.nullish(number);
const jobSchema = z.object({
  id: z.union([z.string(), z.number()]),
  name: text,
  prompt: text,
  schedule: z.union([
    z.string(),
    z.object({ kind: z.literal('cron'), expr: z.string() }),
    z.object({ kind: z.literal('interval'), minutes: number }),
    z.object({ kind: z.literal('once'), run_at: z.string() }),
  ]),
  skills: z.nullish(z.union([z.string(), z.array(z.string())])),
  skill: text,
  deliver: z.optional(z.unknown()),
  origin: z.optional(z.unknown()),
  repeat: z.nullish(z.object({ times: count, completed: count })),
  state: text,
  model: text,
  script: text,
  workdir: text,
});
const telegramOrigin = z.object({ platform: z.literal('telegram'), chat_id: z.union([z.string(), z.number()]) });

type Job = z.output<typeof jobSchema>;
type ImportContext = Pick<SchedulePlan, 'zone' | 'workspace'> & Pick<ScheduleContext, 'now' | 'redact'>;

type HermesJob = { label: string } & ({ id: string; plan: SchedulePlan; warnings: string[] } | { problem: string });

function scheduleOf({ schedule }: Job): string {
  if (typeof schedule === 'string') return schedule;
  if (schedule.kind === 'interval') return `every ${schedule.minutes}m`;
  return schedule.kind === 'cron' ? schedule.expr : schedule.run_at;
}

function deliveryOf({ deliver, origin }: Job): string {
  if (deliver !== 'origin') return String(deliver ?? 'local');
  const chat = telegramOrigin.safeParse(origin).data;
  return chat ? `telegram:${chat.chat_id}` : 'the chat that it came from';
}

function convert(job: Job, { zone, workspace, ...around }: ImportContext): { plan: SchedulePlan; warnings: string[] } {
  if (job.script) throw new Error('it runs a script on the host, outside any policy');
  const { times, completed } = job.repeat ?? {};
  const repeat = times ? times - (completed ?? 0) : undefined;
  if (job.state === 'completed' || (repeat !== undefined && repeat <= 0)) throw new Error('it has had its last run');
  const wanted = deliveryOf(job);
  const deliver = /^telegram(:\d+)?$/.test(wanted) ? wanted : null;
  const skills = [job.skills ?? job.skill ?? []].flat().filter(Boolean);
  const wish = { schedule: scheduleOf(job), prompt: job.prompt ?? '', name: job.name ?? '', skills, repeat };
  const folder = job.workdir?.startsWith('/') ? job.workdir : workspace;
  const base = { zone, workspace: folder, backend: null, model: null, deliver };
  return {
    plan: planSchedule(wish, base, { ...around, chats: [] }),
    warnings: [
      ...(deliver === null && wanted !== 'local' ? [`its results are only stored, not sent to ${wanted}`] : []),
      ...(job.model ? [`it uses your default model, not ${job.model}`] : []),
    ],
  };
}

function entriesOf(source: string, path: string): unknown[] {
  let why = 'it holds no list of jobs';
  try {
    const parsed = JSON.parse(source.trim() || '[]');
    const jobs: unknown = Array.isArray(parsed) ? parsed : parsed?.jobs;
    if (Array.isArray(jobs)) return jobs;
  } catch {
    // The parser's message quotes the text, which may hold a secret.
    why = 'it is not valid JSON';
  }
  throw new CordonError('CONFIG', `Cannot import ${path}: ${why}. Fix it, or move it away.`);
}

/** Reads Hermes Agent's `cron/jobs.json`. A job that cannot come over does not stop the others. */
function readHermesJobs(source: string, path: string, context: ImportContext): HermesJob[] {
  return entriesOf(source, path).map((entry, index) => {
    const { data: job, error } = jobSchema.safeParse(entry);
    if (!job)
      return {
        label: `number ${index + 1}`,
        problem: `its ${error.issues[0]?.path.join('.') || 'form'} is not understood`,
      };
    const label = context.redact(job.name || String(job.id));
    try {
      return { label, id: `hermes-${job.id}`, ...convert(job, context) };
    } catch (cause) {
      return { label, problem: messageOf(cause) };
    }
  });
}

function withSchedules<Result>(home: string, work: (schedules: Schedules) => Result): Result {
  using store = openStore(home);
  return work(new Schedules(store, Date.now));
}

/** The jobs were written for Hermes's zone. A config that cannot be read is for the settings' step to report. */
function zoneOf(hermesHome: string): string {
  try {
    const zone = valueAt(parse(readTextFile(join(hermesHome, 'config.yaml'))?.text ?? '', { uniqueKeys: false }), [
      'timezone',
    ]);
    return zoneNamed(typeof zone === 'string' && zone ? zone : undefined);
  } catch {
    return zoneNamed();
  }
}

/** They come paused: Hermes may still be running them. */
export const planSchedules: ImportStep = async (hermesHome, { home, workspace }) => {
  const path = join(hermesHome, 'cron', 'jobs.json');
  const file = readTextFile(path);
  if (file?.format.notUtf8) throw new CordonError('CONFIG', `${path} is not UTF-8. Save it as that.`);
  const context = { zone: zoneOf(hermesHome), workspace, now: Date.now(), redact: createRedactor([]) };
  const jobs = readHermesJobs(file?.text ?? '', path, context);
  const known = jobs.length > 0 && existsSync(storeFile(home)) ? withSchedules(home, (all) => all.list()) : [];
  const fresh = new Map<string, SchedulePlan>();
  const report: Omit<ImportPlan, 'apply'> = { carried: [], leftOut: [], warnings: [] };
  for (const job of jobs) {
    const what = `schedule ${job.label}`;
    if ('problem' in job) report.leftOut.push({ what, why: job.problem });
    else if (fresh.has(job.id)) report.leftOut.push({ what, why: 'an earlier job has its id' });
    else if (!known.some(({ id }) => id === job.id)) {
      fresh.set(job.id, job.plan);
      report.carried.push(`${what}, paused, to run in ${job.plan.workspace}`);
      report.warnings.push(...job.warnings.map((warning) => `${what}: ${warning}`));
    }
  }
  if (fresh.size > 0)
    report.warnings.push('Stop each schedule in Hermes, then start it with `cordon cron resume NAME`.');
  return {
    ...report,
    async apply() {
      if (fresh.size === 0) return;
      withSchedules(home, (schedules) => {
        for (const [id, plan] of fresh) schedules.add(plan, { id, paused: true });
      });
    },
  };
};
