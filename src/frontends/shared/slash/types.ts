import type { LiveConversation } from '../../../agent/conversations/live.ts';

export type SlashContext = {
  conversation: LiveConversation;
  signal: AbortSignal;
  /** Asks the person a yes-or-no question. False when they cannot be asked. */
  confirm(question: string): Promise<boolean>;
};

export type SlashReply =
  /** Plain text, never markup. With a layout it needs a fixed-width font. */
  | { text: string; layout?: 'columns' | 'diff' }
  /** To be sent to the agent, as if the person had typed it. */
  | { prompt: string };

export type SlashCommand = {
  /** Without the slash. */
  name: string;
  summary: string;
  /** How to write its arguments, such as `[NAME]`. A command without this takes none. */
  usage?: string;
  /** Values for its first argument. */
  suggest?(conversation: LiveConversation): readonly string[] | Promise<readonly string[]>;
  /** `args` is the rest of the message, trimmed. What it throws is shown to the person. */
  run(args: string, context: SlashContext): SlashReply | Promise<SlashReply>;
};
