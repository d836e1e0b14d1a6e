// A schedule is a task that the agent runs at set times, with nobody to ask for approval. This file opens a profile's
// schedules (schedules.ts) and their runs (runs.ts). timing.ts reads when a schedule is due, and scheduled-run.ts
// carries out one run.

import { randomUUID } from 'node:crypto';
import { livenessOf, type ProcessId, thisProcess } from '../../base/host/liveness.ts';
import type { Settings } from '../../config/settings.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { actOnHost } from '../../sandbox/host-gate.ts';
import type { Tool } from '../tools/types.ts';
import { Runs } from './runs.ts';
import { Schedules } from './schedules.ts';
import { zoneNamed } from './timing.ts';
import { cronjobTool } from './tool.ts';
import type { Presence } from './types.ts';

/** How often an owner gives a sign of life, and how long one in another container or machine may give none. */
export const RENEW_MS = 15_000;
const LEASE_MS = 120_000;

export type Scheduling = { schedules: Schedules; runs: Runs; presence: Presence };

export function openScheduling({ store }: Pick<Runtime, 'store'>, now: () => number = Date.now): Scheduling {
  const presence: Presence = {
    owner: JSON.stringify({ ...thisProcess(), instance: randomUUID() }),
    now,
    isGone(owner, seenAt) {
      const liveness = livenessOf(JSON.parse(owner) as ProcessId);
      return liveness === 'unseen' ? now() - seenAt > LEASE_MS : liveness === 'dead';
    },
  };
  return { schedules: new Schedules(store, now), runs: new Runs(store, presence), presence };
}

export const chatsOf = ({ gateway }: Settings): string[] => gateway.telegram.allowedUsers.map((id) => `telegram:${id}`);

/** `origin` is the chat that the agent is talking in. */
export function scheduleTool(runtime: Runtime, origin?: string, scheduling = openScheduling(runtime)): Tool {
  const { settings, redact } = runtime;
  const defaults = { zone: zoneNamed(settings.timezone), workspace: settings.workspace };
  return cronjobTool({ ...scheduling, ...defaults, redact, origin, actOnHost, chats: chatsOf(settings) });
}
