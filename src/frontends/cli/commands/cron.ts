import type { Command } from 'commander';
import { openSkills } from '../../../agent/personal.ts';
import { runJson, runReportOf, scheduleJson, scheduleStateOf } from '../../../agent/schedules/format.ts';
import { chatsOf, openScheduling, type Scheduling } from '../../../agent/schedules/open.ts';
import { planSchedule } from '../../../agent/schedules/plan.ts';
import { localTime, zoneNamed } from '../../../agent/schedules/timing.ts';
import type { Schedule } from '../../../agent/schedules/types.ts';
import { EXIT } from '../../../base/exit-codes.ts';
import { table, visibleLines } from '../../../base/text/format.ts';
import type { Runtime } from '../../../runtime/index.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { interruptSignal, loadOptionsOf, parseCount } from '../flags.ts';
import { notice } from '../output.ts';
import { type Listing, listByDefault, withRuntime } from '../with-runtime.ts';

type Flags = CommonFlags & {
  name?: string;
  skill?: string[];
  deliver?: string;
  repeat?: number;
  timezone?: string;
  model?: string;
  limit?: number;
};
type Context = Scheduling & { runtime: Runtime; flags: Flags; args: string[] };

const EXIT_CODES = { running: 1, completed: 0, limit_reached: 1, failed: EXIT.failed, interrupted: EXIT.interrupted };

const nextOf = ({ paused, nextAt, zone }: Schedule): string =>
  paused || nextAt === null ? '-' : localTime(nextAt, zone);
const named = ({ schedules, args }: Context): Schedule => schedules.find(args[0] ?? '');

function tell({ runs }: Context, done: string, schedule: Schedule): Listing {
  const next = nextOf(schedule) === '-' ? '' : ` Next run: ${nextOf(schedule)}, if \`cordon gateway\` is up.`;
  return {
    items: [scheduleJson(schedule, runs.last(schedule.id))],
    text: visibleLines(`${done} ${schedule.id} (${schedule.name}).${next}\n`),
  };
}

function add(context: Context): Listing {
  const { runtime, schedules, flags, args } = context;
  const { settings, redact } = runtime;
  const { name, skill: skills, deliver, repeat, timezone = settings.timezone, model = null } = flags;
  const plan = planSchedule(
    { schedule: args[0], prompt: args.slice(1).join(' '), name, skills, deliver, repeat },
    { zone: zoneNamed(timezone), workspace: settings.workspace, backend: settings.backend.name, model },
    { now: schedules.now(), redact, chats: chatsOf(settings) },
  );
  for (const skill of plan.skills) openSkills(runtime).get(skill);
  if (flags.config) notice("Runs use the gateway's config. Give it the same --config.");
  return tell(context, 'Added', schedules.add(plan));
}

function list({ schedules, runs }: Context): Listing {
  const all = schedules.list().map((schedule) => ({ schedule, last: runs.last(schedule.id) }));
  if (all.length === 0) notice("There are no schedules. Try: cordon cron add 'weekdays at 9am' 'run the tests'");
  const rows = all.map(({ schedule, last }) => {
    const { id, name, when, backend } = schedule;
    return [id, name, when, backend ?? '-', scheduleStateOf(schedule, last), nextOf(schedule), last?.status ?? '-'];
  });
  return {
    items: all.map(({ schedule, last }) => scheduleJson(schedule, last)),
    text: all.length > 0 ? table([['ID', 'NAME', 'WHEN', 'BACKEND', 'STATE', 'NEXT', 'LAST'], ...rows]) : '',
  };
}

async function run(context: Context): Promise<Listing> {
  const { runtime, runs, flags } = context;
  const { runScheduled } = await import('../../../agent/schedules/scheduled-run.ts');
  const options = { ...loadOptionsOf(flags), onNotice: notice, signal: interruptSignal() };
  const ended = await runScheduled(runtime, runs, runs.claim(named(context)), options);
  const isAnswered = ended.status === 'completed';
  process.exitCode = EXIT_CODES[ended.status];
  notice(runReportOf(isAnswered ? { ...ended, answer: '' } : ended));
  return { items: [runJson(ended)], text: isAnswered ? `${visibleLines(ended.answer.trimEnd())}\n` : '' };
}

function results(context: Context): Listing {
  const { id, name, zone } = named(context);
  const found = context.runs.of(id, context.flags.limit ?? 5).reverse();
  if (found.length === 0) notice(`"${name}" has not run yet.`);
  const reports = found.map((each) => `${localTime(each.startedAt, zone)}  ${runReportOf(each)}\n`);
  return { items: found.map(runJson), text: visibleLines(reports.join('\n')) };
}

function remove(context: Context): Listing {
  const { id, name } = named(context);
  context.schedules.remove(id);
  return { items: [{ id, name }], text: visibleLines(`Removed ${id} (${name}).\n`) };
}

const define: DefineCommand = (cron) => {
  function subcommand(usage: string, summary: string, act: (context: Context) => Listing | Promise<Listing>): Command {
    const action = withRuntime<Flags>((runtime, args, flags) => {
      const scheduling = openScheduling(runtime);
      scheduling.runs.closeAbandoned();
      return act({ ...scheduling, runtime, flags, args });
    });
    return (usage === 'list' ? listByDefault(cron) : cron.command(usage)).description(summary).action(action);
  }

  subcommand('add <when> <task...>', "schedule a task, such as: add 'weekdays at 9am' 'run the tests'", add)
    .option('--name <name>', 'what to call it (default: the start of the task)')
    .option('--deliver <chat>', 'send each result to telegram, or to telegram:USER')
    .option('--skill <name>', 'a skill to load; may be repeated', (name, all: string[] = []) => [...all, name])
    .option('--repeat <n>', 'stop after this many runs', parseCount)
    .option('--timezone <zone>', "such as Europe/Berlin (default: the config's, or this machine's)")
    .option('--model <name>', 'the model to use (default: model.default in the config)');
  subcommand('list', 'list the schedules', list);
  subcommand('run <schedule>', 'run a schedule now, unattended: whatever needs approval is refused', run);
  subcommand('results <schedule>', "show a schedule's latest results", results).option(
    '--limit <n>',
    'how many (default: 5)',
    parseCount,
  );
  subcommand('pause <schedule>', 'pause a schedule', (context) =>
    tell(context, 'Paused', context.schedules.pause(named(context).id)),
  );
  subcommand('resume <schedule>', 'resume a paused schedule', (context) =>
    tell(context, 'Resumed', context.schedules.resume(named(context).id)),
  );
  subcommand('remove <schedule>', 'remove a schedule and its results', remove);
};

export default define;
