import type { MemoryProvider } from '../../agent/memory/entries.ts';
import type * as inner from '../../agent/types.ts';
import type { Sandbox } from '../../sandbox/types.ts';
import { checked, invalid, type Kinds, OPEN_OPTIONS, type OpenOptions } from './options.ts';
import { unwrap } from './sandbox.ts';
import { adopt, type Tool } from './tools.ts';

export type RunAgentOptions = OpenOptions & {
  /** Cancels the run, which then resolves with the status `cancelled`. */
  signal?: AbortSignal;
  /** One that is already open, and stays open. */
  sandbox?: Sandbox;
  /** A name, in place of the config's `model.default`. */
  model?: string;
  /** The id of a stored conversation to go on with. */
  resume?: string;
  /** Both default to the config's `agent` section. */
  maxTurns?: number;
  tokenBudget?: number;
  /** Offered beside the built-in tools. */
  tools?: readonly Tool[];
  /** Added to the system prompt. */
  instructions?: string;
  /** Without it, the agent has no memory. */
  memory?: MemoryProvider;
  /** A promise that it returns for `tool_output` holds the command back. An error stops the run. */
  onEvent?(event: inner.AgentEvent): void | Promise<void>;
};

export type AgentResult = inner.AgentResult & { conversationId: string };

const RUN_OPTIONS: Kinds<RunAgentOptions> = {
  ...OPEN_OPTIONS,
  sandbox: 'object',
  model: 'string',
  resume: 'string',
  maxTurns: 'number',
  tokenBudget: 'number',
  tools: 'object',
  instructions: 'string',
  memory: 'object',
  onEvent: 'function',
};

function mistakeIn(task: unknown, options: RunAgentOptions): string | undefined {
  if (typeof task !== 'string' || !task.trim()) return 'the task must be text that says what to do.';
  const limit = (['maxTurns', 'tokenBudget'] as const).find((name) => !((options[name] ?? 1) >= 1));
  if (limit) return `${limit} must be at least 1.`;
  if (!Array.isArray(options.tools ?? [])) return 'tools must be a list.';
  if (options.sandbox && (options.backend || options.session)) {
    return 'a sandbox that is open has its backend and session. Give either it or those.';
  }
  return undefined;
}

/** Gives the agent one task, as `cordon run` does. */
export async function runAgent(task: string, options?: RunAgentOptions): Promise<AgentResult> {
  const given = checked('runAgent', options, RUN_OPTIONS);
  const mistake = mistakeIn(task, given);
  if (mistake) throw invalid(`runAgent: ${mistake}`);
  const { sandbox, tools, signal, onEvent } = given;
  const opening = { ...given, sandbox: sandbox && unwrap('runAgent', sandbox), tools: tools?.map(adopt) };
  const { withAgent } = await import('../../agent/open.ts');
  return withAgent('library', opening, async ({ send, conversationId }) => ({
    ...(await send(task, { signal, onEvent })),
    conversationId,
  }));
}
