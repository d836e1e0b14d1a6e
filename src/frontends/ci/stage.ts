import type { Runtime } from '../../runtime/index.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { JobLog, JobSecrets } from './log.ts';
import type { StepResult } from './result.ts';

/** What the steps of one job work with. */
export type StepContext = {
  runtime: Runtime;
  sandbox: InternalSandbox;
  log: JobLog;
  secrets: JobSecrets;
  /** Shared by all the agent steps of the run. */
  tokens: { readonly budget: number; used: number };
  signal: AbortSignal;
  activity(text: string): void;
};

export type StepEnding = Omit<StepResult, 'name' | 'kind' | 'durationMs'>;
