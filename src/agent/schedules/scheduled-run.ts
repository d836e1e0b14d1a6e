import { resolve } from 'node:path';
import { withOrigin } from '../../audit/origin.ts';
import { messageOf } from '../../base/errors.ts';
import type { LoadOptions } from '../../config/settings.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { actOnHost } from '../../sandbox/host-gate.ts';
import { type LiveConversation, openConversation } from '../conversations/live.ts';
import type { AgentEvent } from '../types.ts';
import { taskOf, UNATTENDED } from './format.ts';
import { RENEW_MS } from './open.ts';
import type { Runs } from './runs.ts';
import type { RunClaim, RunEnding, Schedule, ScheduledRun } from './types.ts';

type RunOptions = LoadOptions & { onNotice(text: string): void; signal: AbortSignal };

const STOPPED = 'It was stopped before its end. It may be partly done, and is not repeated.';

/** Nobody can be asked, even at a terminal, so that a run by hand shows what a scheduled one will do. */
function open({ workspace, backend, model }: Schedule, options: RunOptions): Promise<LiveConversation> {
  const { configFile, config, profile, env, cwd = '.', onNotice } = options;
  return openConversation({
    ...{ config, profile, env, onNotice, workspace, cwd: workspace, frontEnd: 'cron', instructions: UNATTENDED },
    configFile: configFile && !configFile.startsWith('~') ? resolve(cwd, configFile) : configFile,
    backend: backend ?? options.backend,
    model: model ?? undefined,
  });
}

async function attempt(schedule: Schedule, options: RunOptions): Promise<RunEnding> {
  const { signal, onNotice } = options;
  let conversation: LiveConversation | undefined;
  let blocked = 0;
  const onEvent = (event: AgentEvent): void => {
    if (event.type === 'tool_result' && event.result.status === 'blocked') blocked++;
  };
  const ending = (status: RunEnding['status'], answer: string): RunEnding => ({
    ...{ status, blocked, conversationId: conversation?.id ?? null },
    answer: conversation?.runtime.redact(answer) ?? answer,
  });
  try {
    const opened = await open(schedule, options);
    conversation = opened;
    const context = { sandbox: await opened.use(({ sandbox }) => sandbox, signal), call: { tool: 'cron' } };
    const { status, answer } = await actOnHost(context, { summary: `run schedule ${schedule.name}` }, () =>
      opened.send(taskOf(schedule), { signal, onEvent }),
    );
    return status === 'cancelled' ? ending('interrupted', STOPPED) : ending(status, answer);
  } catch (error) {
    return signal.aborted ? ending('interrupted', STOPPED) : ending('failed', messageOf(error));
  } finally {
    await conversation?.close().catch((error) => onNotice(messageOf(error)));
  }
}

/** Carries out a claimed run in a conversation and a sandbox of its own, and stores how it ended. */
export async function runScheduled(
  { redact }: Runtime,
  runs: Runs,
  { runId, schedule }: RunClaim,
  options: RunOptions,
): Promise<ScheduledRun> {
  const renewal = setInterval(() => {
    try {
      runs.renew(runId);
    } catch (error) {
      options.onNotice(messageOf(error));
    }
  }, RENEW_MS);
  const ending = await withOrigin({ job: `schedule ${schedule.id}` }, () => attempt(schedule, options)).finally(() =>
    clearInterval(renewal),
  );
  return runs.finish(runId, { ...ending, answer: redact(ending.answer) });
}
