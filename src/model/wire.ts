// A wire is one provider protocol: it turns a request into that API's format and reads the streamed reply. wires/ has
// one for Chat Completions, one for Responses and one for Anthropic's Messages. Retrying is left to caller.ts.

import type { Attempt } from './attempt.ts';
import type { Message, TokenCounts, ToolCall, ToolDefinition } from './types.ts';

export type WireRequest = {
  model: string;
  system: string;
  /** Already `sendable`. */
  messages: readonly Message[];
  tools: readonly ToolDefinition[];
  maxTokens: number | undefined;
  effort: string | undefined;
  onText(text: string): void;
};

export type WireReply = {
  content: string;
  /** An id may be empty or repeated. */
  toolCalls: ToolCall[];
  replay: unknown;
  usage: TokenCounts | undefined;
  /** By a limit on its length. */
  cutShort: boolean;
  /** Stopped by the provider's content filter. */
  filtered: boolean;
};

/** One protocol, one attempt at a time. */
export type Wire = {
  complete(request: WireRequest, link: Attempt): Promise<WireReply>;
  listModels(link: Attempt): Promise<string[]>;
  /** Changes what later requests send if the server's complaint is about an optional part. True when it did. */
  adapt(complaint: string): boolean;
};

export const ENDED_EARLY = 'the stream ended before the reply did';

/** Some servers ignore `stream: true`, and answer in one piece. */
export function isWhole(response: Response): boolean {
  return response.headers.get('content-type')?.includes('application/json') ?? false;
}

/** In the form that the clients throw one. */
export const serverError = (error: unknown): Error => Object.assign(new Error('The server sent an error.'), { error });

export async function wholeBody<Body>(response: Response): Promise<Body> {
  const body = (await response.json()) as Body & { error?: unknown };
  if (body.error) throw serverError(body.error);
  return body;
}
