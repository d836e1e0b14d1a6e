import { localTime, nextTime } from './timing.ts';
import type { RunStatus, Schedule, ScheduledRun, SchedulePlan } from './types.ts';

const ENDINGS: Record<RunStatus, string> = {
  running: 'is running',
  completed: 'completed',
  limit_reached: 'reached its limit of turns or tokens',
  failed: 'failed',
  interrupted: 'was interrupted',
};

const isoOf = (time: number | null): string | null => (time === null ? null : new Date(time).toISOString());

export function scheduleStateOf({ paused, nextAt }: Schedule, last: ScheduledRun | undefined): string {
  if (last?.status === 'running') return 'running';
  if (nextAt === null) return 'completed';
  return paused ? 'paused' : 'scheduled';
}

/** All that a person approves. The prompt is last, so that none of its lines can pass for a field. */
export function describePlan(plan: SchedulePlan, now: number): string {
  const next = nextTime(plan.timing, plan.zone, now);
  return [
    `When: ${plan.when}${plan.repeat === null ? '' : `, at most ${plan.repeat} times`}`,
    ...(next === null ? [] : [`Next: ${localTime(next, plan.zone)}`]),
    `Where: ${plan.workspace}, on ${plan.backend ?? "the config's backend"}`,
    `Results: ${plan.deliver ?? 'stored only'}`,
    ...(plan.skills.length > 0 ? [`Skills: ${JSON.stringify(plan.skills)}`] : []),
    `Prompt: ${plan.prompt}`,
  ].join('\n');
}

export const headlineOf = ({ name, status }: ScheduledRun): string => `Schedule "${name}" ${ENDINGS[status]}.`;

export function runReportOf(run: ScheduledRun): string {
  const refused = run.blocked > 0 && `Actions refused: ${run.blocked}. \`cordon audit --blocked\` says why.`;
  return [headlineOf(run), run.answer.trim(), refused].filter(Boolean).join('\n\n');
}

/** What `--json` prints. */
export function runJson({ id, scheduleId, status, answer, blocked, conversationId, startedAt, endedAt }: ScheduledRun) {
  return { id, scheduleId, status, answer, blocked, conversationId, started: isoOf(startedAt), ended: isoOf(endedAt) };
}

export function scheduleJson(schedule: Schedule, last: ScheduledRun | undefined) {
  const { id, name, prompt, when, zone, skills, deliver, repeat, workspace, backend, model, paused, nextAt } = schedule;
  return {
    ...{ id, name, prompt, schedule: when, timezone: zone, skills, deliver, repeat, workspace, backend, model },
    state: scheduleStateOf(schedule, last),
    nextRun: paused ? null : isoOf(nextAt),
    lastStatus: last?.status ?? null,
  };
}

export const UNATTENDED =
  'This is a scheduled run. Nobody is present: do not ask questions, and expect anything that needs approval to be ' +
  'refused. Your final answer is passed on to the user, so do not send it yourself. ' +
  'If the task says to report only news and there is none, answer exactly [SILENT].';

export function taskOf({ prompt, skills }: SchedulePlan): string {
  if (skills.length === 0) return prompt;
  return `First load these skills with skill_view, and follow them: ${skills.join(', ')}.\n\n${prompt}`.trimEnd();
}
