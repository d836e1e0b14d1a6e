import { CordonError } from '../../base/errors.ts';
import { clipMiddle } from '../../base/text/clip.ts';
import type { ActOnHost } from '../../sandbox/host-gate.ts';
import type { Tool, ToolContext, ToolResult } from '../tools/types.ts';
import { describePlan, scheduleStateOf } from './format.ts';
import { planSchedule, type ScheduleContext, type ScheduleInput } from './plan.ts';
import type { Runs } from './runs.ts';
import type { Schedules } from './schedules.ts';
import { localTime } from './timing.ts';
import type { Schedule, SchedulePlan } from './types.ts';

const ACTIONS = ['create', 'list', 'update', 'pause', 'resume', 'remove', 'run'] as const;
const SHOWN_CHARS = 1000;
const UNATTENDED = 'It will run with nobody watching.';

type Args = ScheduleInput & {
  action: (typeof ACTIONS)[number];
  job_id?: string;
  script?: string;
  no_agent?: boolean;
  workdir?: string;
};

type Parts = Omit<ScheduleContext, 'now'> &
  Pick<SchedulePlan, 'zone' | 'workspace'> & { schedules: Schedules; runs: Runs; actOnHost: ActOnHost };

const UNSUPPORTED = 'Not supported: say it in the prompt.';
const PARAMETERS = {
  type: 'object',
  properties: {
    action: { type: 'string', enum: ACTIONS },
    job_id: { type: 'string', description: 'An id or a name, for all but create and list.' },
    prompt: { type: 'string', description: 'The whole task. A run sees nothing of this conversation.' },
    schedule: {
      type: 'string',
      description:
        '"every 2h", "in 30m" (once), "weekdays at 9am", "every monday at 18:30", "0 9 * * *" or an ISO time.',
    },
    name: { type: 'string' },
    repeat: { type: 'integer', minimum: 0, description: 'How many runs at most. 0 is no limit.' },
    deliver: { type: 'string', description: 'origin (this chat; the default), local (only stored) or telegram.' },
    skills: { type: 'array', items: { type: 'string' }, description: 'Skills for each run to load.' },
    // Declared so that they are refused. Dropped in silence, they would change what the schedule does.
    script: { type: 'string', description: UNSUPPORTED },
    no_agent: { type: 'boolean', description: UNSUPPORTED },
    workdir: { type: 'string', description: UNSUPPORTED },
  },
  required: ['action'],
};

export function cronjobTool(parts: Parts): Tool<Args> {
  const { schedules, runs, zone, workspace, actOnHost } = parts;

  function shown(schedule: Schedule): object {
    const { id, name, prompt, when, skills, deliver, repeat, paused, nextAt } = schedule;
    const last = runs.last(id);
    return {
      ...{ job_id: id, name, prompt: clipMiddle(prompt, SHOWN_CHARS), schedule: when, skills, repeat },
      deliver: deliver ?? 'local',
      state: scheduleStateOf(schedule, last),
      next_run_at: paused || nextAt === null ? null : localTime(nextAt, schedule.zone),
      ...(last && { last_status: last.status, last_answer: clipMiddle(last.answer, SHOWN_CHARS) }),
    };
  }

  async function run(args: Args, context: ToolContext): Promise<ToolResult> {
    const { action } = args;
    const now = schedules.now();
    if (args.script || args.no_agent || args.workdir) {
      throw new CordonError('UNSUPPORTED', 'script, no_agent and workdir are not supported. Say it in the prompt.');
    }
    if (action === 'list') {
      // Another project's prompts and answers are no more this agent's to read than its conversations are.
      const here = schedules.list(workspace);
      const others = schedules.list().length - here.length;
      const hint = `Schedules of other projects: ${others}. The user manages them with \`cordon cron\`.`;
      return { success: true, now: localTime(now, zone), jobs: here.map(shown), ...(others > 0 && { hint }) };
    }

    async function change(
      plan: SchedulePlan,
      why: string | undefined,
      work: () => Schedule | undefined,
    ): Promise<ToolResult> {
      const ask = why === undefined ? undefined : { rule: 'schedule-change', why, detail: describePlan(plan, now) };
      const job = await actOnHost(context, { summary: `${action} schedule ${plan.name}`, ask }, work);
      if (!job) return { success: true };
      const hint = parts.origin ? undefined : 'Schedules run only while `cordon gateway` is up.';
      return { success: true, job: shown(job), hint };
    }

    if (action === 'create') {
      const base = { zone, workspace, backend: context.sandbox.info.backend, model: null };
      const plan = planSchedule(args, base, { ...parts, now });
      return change(plan, UNATTENDED, () => schedules.add(plan));
    }
    const wanted = args.job_id ?? args.name;
    if (!wanted) throw new CordonError('INVALID_ARGUMENT', `${action} needs job_id. The action list shows them.`);
    const old = schedules.find(wanted, workspace);
    switch (action) {
      case 'update': {
        const plan = planSchedule(args, old, { ...parts, now });
        return change(plan, UNATTENDED, () => schedules.update(old.id, plan));
      }
      case 'pause':
        return change(old, undefined, () => schedules.pause(old.id));
      case 'resume':
        return change(old, UNATTENDED, () => schedules.resume(old.id));
      case 'run':
        return change(old, UNATTENDED, () => schedules.request(old.id));
      case 'remove':
        return change(old, 'Its results go with it.', () => void schedules.remove(old.id));
    }
  }

  return {
    name: 'cronjob',
    aliases: ['cronjob_manage'],
    description:
      'Manage tasks that run later or repeatedly. Each run is a new conversation in a new sandbox, with nobody to ' +
      `approve anything. Times are in ${zone}. The user approves each change. The action run queues one run now.`,
    parameters: PARAMETERS,
    annotations: { readOnly: false, destructive: true },
    summarize: ({ action, job_id, name, schedule }) => [action, job_id ?? name, schedule].filter(Boolean).join(' '),
    run,
  };
}
