import * as registry from '../../agent/tools/registry.ts';
import type * as inner from '../../agent/tools/types.ts';
import { suggest } from '../../config/nearest.ts';
import { isMapping } from '../../config/plain.ts';
import type { Sandbox } from '../../sandbox/types.ts';
import { checked, invalid, type Kinds } from './options.ts';
import { publicSandbox, unwrap } from './sandbox.ts';

export type ToolContext = {
  sandbox: Sandbox;
  /** Spread it into the options of every sandbox call: it cancels the call, and names the tool in the audit. */
  call: { tool: string; signal?: AbortSignal };
  /** Becomes a `tool_output` event. The model sees only the result. */
  onOutput(text: string): void | Promise<void>;
};

/** A tool of your own, for `runAgent`. */
export type Tool<Args = Record<string, unknown>> = {
  name: string;
  description: string;
  /** A JSON Schema, which `args` are checked against. */
  parameters: Record<string, unknown>;
  /** It changes nothing in the workspace, so no checkpoint is taken before it. */
  readOnly?: boolean;
  /** What it throws becomes the result's `error`. */
  run(args: Args, context: ToolContext): inner.ToolResult | Promise<inner.ToolResult>;
};

type CallOptions = {
  signal?: AbortSignal;
  /** About how long the result may be. At most 100,000, which is the default. */
  maxChars?: number;
  /** Gets a command's output as it comes. A promise that it returns holds the command back. */
  onOutput?(text: string): void | Promise<void>;
};

export type Tools = {
  readonly list: readonly Required<Omit<Tool, 'run'>>[];
  /**
   * `args` is an object, or the JSON text that a model sent. Whatever a model can act on is a result. It rejects only
   * when no further call could work: the sandbox is closed or unreachable, or the audit cannot be written.
   */
  call(name: string, args: unknown, options?: CallOptions): Promise<inner.ToolOutcome>;
  /** Removes what the tools left on the target. The sandbox stays open. */
  close(): Promise<void>;
};

const CALL_OPTIONS: Kinds<CallOptions> = { signal: 'AbortSignal', maxChars: 'number', onOutput: 'function' };
/** What every transport takes. */
const TOOL_NAME = /^[\w-]{1,64}$/;

/** The agent's tools, for a loop of your own. */
export function createTools(sandbox: Sandbox, options?: { disabled?: readonly string[] }): Tools {
  const { disabled = [] } = checked('createTools', options, { disabled: 'object' });
  if (!Array.isArray(disabled)) throw invalid('createTools: disabled must be a list of names.');
  const internal = unwrap('createTools', sandbox);
  const names = registry.createTools(internal).list.map(({ name }) => name);
  const unknown = disabled.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw invalid(`createTools: there is no tool "${unknown}". ${suggest(`${unknown}`, names)}`);

  const { list, call, close } = registry.createTools(internal, { disabled });
  return {
    list: list.map(({ name, description, parameters, annotations: { readOnly } }) => {
      return { name, description, parameters, readOnly };
    }),
    call: async (name, args, callOptions) => call(name, args, checked('call', callOptions, CALL_OPTIONS)),
    close,
  };
}

/** A user's tool as the agent runs it. It is handed only what `ToolContext` promises. */
export function adopt(tool: Tool): inner.Tool {
  const { name, description, parameters, readOnly = false, run } = Object(tool) as Tool;
  const isNamed = typeof name === 'string' && TOOL_NAME.test(name);
  if (!isNamed || typeof description !== 'string' || !isMapping(parameters) || typeof run !== 'function') {
    throw invalid(
      `runAgent: the tool ${JSON.stringify(name)} needs a name of up to 64 letters, digits, _ and -, ` +
        'a description, a JSON Schema as its parameters, and a function run.',
    );
  }
  return {
    name,
    description,
    parameters,
    annotations: { readOnly, destructive: !readOnly },
    async run(args, { sandbox, call, onOutput }) {
      const result: unknown = await tool.run(args, { sandbox: publicSandbox(sandbox), call, onOutput });
      if (typeof result === 'object' && result !== null && !Array.isArray(result)) return { ...result };
      throw invalid(`${name} ran, but its result is lost: a tool must return an object.`);
    },
  };
}
