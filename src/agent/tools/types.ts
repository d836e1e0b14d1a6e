import type { ToolDefinition } from '../../model/types.ts';
import type { Sandbox } from '../../sandbox/types.ts';

/** What the model is shown, as JSON. A failure has `error`. */
export type ToolResult = { error?: string | null; [field: string]: unknown };

export type ToolContext = {
  sandbox: Sandbox;
  /** Spread it into the options of every sandbox call: it cancels the call, and names the tool in the audit. */
  call: { tool: string; signal?: AbortSignal };
  /** About how long the result may be. */
  maxChars: number;
  /** These two are for the person. The model sees only the result. */
  onOutput(text: string): void | Promise<void>;
  onDiff(diff: string): void;
  /** For both, such as that the sandbox was replaced. The model gets it in the result's `hint`. */
  onNotice(text: string): void;
};

export type Tool<Args = Record<string, unknown>> = ToolDefinition & {
  /** Other names that it answers to. */
  aliases?: readonly string[];
  annotations: { readOnly: boolean; destructive: boolean };
  /** For a tool that is not always read-only: whether this call is. No checkpoint is taken for such a call. */
  onlyReads?(args: Args): boolean | Promise<boolean>;
  /** What a call is about, in a few words for the person. */
  summarize?(args: Args): string;
  /** `args` fit `parameters`, a JSON Schema. What it throws becomes the result's `error`. */
  run(args: Args, context: ToolContext): Promise<ToolResult>;
  close?(): Promise<void>;
};

export type ToolOutcome = {
  result: ToolResult;
  /** The result as the model should get it. */
  content: string;
  /** The call was refused or could not be done. A command that ran and exited with 1 has not failed. */
  failed: boolean;
  diff?: string;
  notices: string[];
};

export type ToolCallOptions = {
  signal?: AbortSignal;
  maxChars?: number;
  /** Called once the arguments have passed their check. The tool waits for it. */
  onStart?(call: { tool: Tool; summary: string; mayChange(): Promise<boolean> }): void | Promise<void>;
  onOutput?(text: string): void | Promise<void>;
};

export type Tools = {
  /** The enabled ones, in a fixed order. */
  readonly list: readonly Tool[];
  /**
   * `args` is an object, or the JSON text that a model sent. Whatever a model can act on is a result. It rejects only
   * when no further call could work: the sandbox is closed or unreachable, or the audit cannot be written.
   */
  call(name: string, args: unknown, options?: ToolCallOptions): Promise<ToolOutcome>;
  /** Removes what the tools left on the target. The sandbox stays open. */
  close(): Promise<void>;
};
