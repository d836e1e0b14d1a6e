import type { Timing } from './timing.ts';

/** All that a person decides about a schedule. */
export type SchedulePlan = {
  name: string;
  prompt: string;
  /** As it was written. */
  when: string;
  timing: Timing;
  zone: string;
  skills: string[];
  /** `telegram` or `telegram:USER`. With null, results are only stored. */
  deliver: string | null;
  /** How many scheduled runs it gets. Null is no limit. */
  repeat: number | null;
  /** On the host. */
  workspace: string;
  /** Null is the config's, at the time of each run. */
  backend: string | null;
  model: string | null;
};

export type Schedule = SchedulePlan & {
  id: string;
  paused: boolean;
  /** Null once it has had its last run. */
  nextAt: number | null;
  /** Scheduled runs so far. Those started by hand do not count. */
  started: number;
};

export type RunStatus = 'running' | 'completed' | 'limit_reached' | 'failed' | 'interrupted';

export type RunEnding = {
  status: Exclude<RunStatus, 'running'>;
  /** The agent's answer, or what went wrong. */
  answer: string;
  /** How many tool calls were refused. */
  blocked: number;
  conversationId: string | null;
};

export type ScheduledRun = Omit<RunEnding, 'status'> & {
  id: number;
  scheduleId: string;
  name: string;
  status: RunStatus;
  deliver: string | null;
  startedAt: number;
  endedAt: number | null;
};

export type RunClaim = { runId: number; schedule: Schedule };

/** Who is asking, among the processes that share the store. */
export type Presence = {
  owner: string;
  now(): number;
  /** `seenAt` is when that owner last gave a sign of life. */
  isGone(owner: string, seenAt: number): boolean;
};
