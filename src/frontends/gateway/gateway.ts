// The gateway is the long-running process behind `cordon gateway`. It runs schedules when they are due, and lets
// allowed users talk to the agent from a chat platform. platform.ts serves a platform, chat.ts one user's conversation,
// and mailbox.ts stores messages so that a restart loses none. To add a platform, write an `Adapter` (adapter.ts) and
// list it in `PLATFORMS`.

import { headlineOf } from '../../agent/schedules/format.ts';
import { openScheduling, type Scheduling } from '../../agent/schedules/open.ts';
import { runScheduled } from '../../agent/schedules/scheduled-run.ts';
import type { LoadOptions } from '../../config/settings.ts';
import { openRuntime, type Runtime } from '../../runtime/index.ts';
import { pause, runLoops } from './loops.ts';
import { servePlatform } from './platform.ts';
import { openTelegram } from './telegram.ts';

type GatewayOptions = LoadOptions & {
  log(text: string): void;
  signal: AbortSignal;
  now?: () => number;
  /** How often the store is asked for what other processes have put there. */
  tickMs?: number;
};

type Parts = { runtime: Runtime; load: LoadOptions; scheduling: Scheduling; log(text: string): void; tickMs: number };

const PLATFORMS = [openTelegram];
/** After downtime every schedule is due at once. */
const MAX_RUNS_AT_ONCE = 4;

async function runSchedules({ runtime, load, scheduling, log, tickMs }: Parts, signal: AbortSignal): Promise<void> {
  const { runs } = scheduling;
  // A worker ends the gateway if it cannot store a result: its schedule would stay claimed for ever.
  async function work(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const claim = runs.claimDue();
      if (claim) {
        log(`Schedule "${claim.schedule.name}" is starting.`);
        const run = await runScheduled(runtime, runs, claim, { ...load, onNotice: log, signal: stop });
        log(run.status === 'failed' ? `${headlineOf(run)} ${run.answer}` : headlineOf(run));
      } else await pause(tickMs, stop);
    }
  }
  async function watch(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      for (const run of runs.closeAbandoned()) log(`${headlineOf(run)} ${run.answer}`);
      await pause(tickMs, stop);
    }
  }
  await runLoops(signal, [watch, ...Array.from({ length: MAX_RUNS_AT_ONCE }, () => work)]);
}

/** Runs the schedules and serves the platforms that are set up, until the signal aborts. */
export async function runGateway({ log: print, signal, now, tickMs = 1000, ...load }: GatewayOptions): Promise<void> {
  const runtime = await openRuntime({ ...load, onNotice: print });
  try {
    const log = (text: string): void => print(runtime.redact(text));
    const adapters = (await Promise.all(PLATFORMS.map((open) => open(runtime.settings)))).flatMap((each) => each ?? []);
    const parts: Parts = { runtime, load, log, tickMs, scheduling: openScheduling(runtime, now) };
    const { workspace, backend } = runtime.settings;
    log(
      `The gateway is up, in ${workspace}, on ${backend.name}. Schedules: ${parts.scheduling.schedules.list().length}.`,
    );
    if (adapters.length === 0) log('Telegram is not set up, so it only runs schedules. See docs/reference/gateway.md.');
    await runLoops(signal, [
      (stop) => runSchedules(parts, stop),
      ...adapters.map((adapter) => (stop: AbortSignal) => servePlatform({ ...parts, adapter }, stop)),
    ]);
  } finally {
    await runtime.close();
  }
}
