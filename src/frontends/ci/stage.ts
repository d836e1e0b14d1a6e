import type { Runtime } from '../../runtime/index.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { JobLog, Secrets } from './log.ts';
import type { StepResult } from './result.ts';

/** What the steps of one job work with. */
export type Stage = {
  runtime: Runtime;
  sandbox: InternalSandbox;
  log: JobLog;
  secrets: Secrets;
  /** Shared by all the agent steps of the run. */
  tokens: { readonly budget: number; used: number };
  signal: AbortSignal;
  activity(text: string): void;
};

export type StepEnding = Omit<StepResult, 'name' | 'kind' | 'durationMs'>;
