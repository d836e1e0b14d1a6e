import type { ToolContext } from '../agent/tools/types.ts';

/** Something that a tool does with Cordon's own state, which no command or path on the backend stands for. */
type HostAct = {
  /** One line, such as `create skill deploy`. The audit keeps it for ever, as the entry's `command`. */
  summary: string;
  /** Paths on the host. */
  writes?: string[];
  /** When given, a person must approve it. `detail` is all that they need to decide, and is not recorded. */
  ask?: { rule: string; why: string; detail: string };
};

/** Asks if need be, records the act, then does `work` and records how it ended. A refusal rejects with `BLOCKED`. */
export type ActOnHost = <Result>(
  context: Pick<ToolContext, 'sandbox' | 'call'>,
  act: HostAct,
  work: () => Result | Promise<Result>,
) => Promise<Result>;
