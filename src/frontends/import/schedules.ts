import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { Schedules } from '../../agent/schedules/schedules.ts';
import { zoneNamed } from '../../agent/schedules/timing.ts';
import type { SchedulePlan } from '../../agent/schedules/types.ts';
import { CordonError } from '../../base/errors.ts';
import { createRedactor } from '../../base/secrets/redact.ts';
import { openStore, storeFile } from '../../base/store/store.ts';
import { valueAt } from '../../config/plain.ts';
import { readTextFile } from '../../config/text-file.ts';
import { readHermesJobs } from './hermes-jobs.ts';
import type { ImportPlan, ImportStep } from './plan.ts';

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
