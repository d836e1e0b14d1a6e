import type { Message, Role, ToolCall, Usage } from '../model/types.ts';
import { NO_USAGE, sumUsage } from '../model/usage.ts';
import type { ToolOutcome } from './tools/types.ts';

/** The sums, and each role's part of them. */
export type UsageTotals = Usage & { byRole: Partial<Record<Role, Usage>> };

/** Later releases may add types. */
export type AgentEvent =
  | { type: 'text'; text: string }
  /** The model's reply failed and is asked for again: its text so far is void. */
  | { type: 'retry'; why: string }
  | { type: 'tool_start'; call: ToolCall; summary: string }
  | { type: 'tool_output'; call: ToolCall; text: string }
  /** It comes without a `tool_start` when the tool is unknown or the arguments are wrong. */
  | ({ type: 'tool_result'; call: ToolCall } & ToolOutcome)
  | { type: 'usage'; role: Role; model: string; usage: Usage }
  /** The counts are estimates. */
  | { type: 'compaction'; tokensBefore: number; tokensAfter: number };

export type AgentResult = {
  status: 'completed' | 'limit_reached' | 'cancelled';
  limit?: 'turns' | 'tokens';
  /** The model's last words, which are not an answer yet unless the status is `completed`. */
  answer: string;
  /** How many replies the main model gave. */
  turns: number;
  usage: UsageTotals;
};

export type SendOptions = {
  signal?: AbortSignal;
  /** A promise that it returns for `tool_output` holds the command's output back until it settles. An error stops the work. */
  onEvent?(event: AgentEvent): void | Promise<void>;
};

/** Where a conversation is kept. Each call has stored its part when it returns. */
export type MessageStore = {
  append(message: Message): void;
  /** From now on `summary` stands for all but the last `kept` messages. */
  compact(summary: string, kept: number): void;
};

/** One conversation. It does one thing at a time. */
export type Agent = {
  /** What the model would be sent next. Every tool call in it has its result, except while a tool runs. */
  readonly messages: readonly Message[];
  /** Since this agent was made. */
  readonly usage: UsageTotals;
  /** Works on one message of the user's until the model answers, a limit is met, or the signal aborts. */
  send(text: string, options?: SendOptions): Promise<AgentResult>;
  /** Replaces the older messages with a summary now. */
  compact(options?: SendOptions): Promise<void>;
  /** Counts tokens that something else spent on the current message, such as the reviewer. */
  charge(role: Role, model: string, usage: Usage): void;
  /** Cancels what is running, and removes what the tools left on the target. The sandbox stays open. */
  close(): Promise<void>;
};

export const NO_TOTALS: UsageTotals = { ...NO_USAGE, byRole: {} };

export function addUsage(totals: UsageTotals, role: Role, usage: Usage): UsageTotals {
  const byRole = { ...totals.byRole, [role]: sumUsage(totals.byRole[role] ?? NO_USAGE, usage) };
  return { ...sumUsage(totals, usage), byRole };
}

export const tokensOf = ({ inputTokens, outputTokens }: Usage): number => inputTokens + outputTokens;
