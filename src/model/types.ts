export type Role = 'main' | 'approval' | 'compression';

/** `arguments` is the text that the model sent, which may not be valid JSON. */
export type ToolCall = { id: string; name: string; arguments: string };

export type AssistantMessage = {
  role: 'assistant';
  content: string;
  toolCalls: ToolCall[];
  /** What a transport must send back untouched, such as signed reasoning. Plain JSON. */
  replay?: unknown;
};

export type Message =
  { role: 'user'; content: string } | AssistantMessage | { role: 'tool'; toolCallId: string; content: string };

export type ToolDefinition = { name: string; description: string; parameters: Record<string, unknown> };

/** `inputTokens` includes the cached ones. */
export type TokenCounts = { inputTokens: number; cachedTokens: number; outputTokens: number };

/** `estimated`: a server gave no counts, so some of these come from the length of the text. */
export type Usage = TokenCounts & { estimated: boolean };

export type ModelRequest = {
  system: string;
  messages: readonly Message[];
  tools?: readonly ToolDefinition[];
  maxTokens?: number;
  signal?: AbortSignal;
  onText?(text: string): void;
  /** The attempt failed and will be made again: text already streamed is void. */
  onRetry?(why: string): void;
};

export type ModelReply = { message: AssistantMessage; usage: Usage; cutShort: boolean };

/** How many tokens a self-hosted server says that it gives a model. */
export type ServedContext = { server: 'Ollama' | 'llama.cpp'; tokens: number };

export type Model = {
  name: string;
  contextLength: number;
  /** Asks the server each time, since it may have been restarted. Undefined when it does not say. */
  servedContext?(signal?: AbortSignal): Promise<ServedContext | undefined>;
  /** Streams one reply, with retries. Rejects with a `MODEL` error (see `ContextOverflowError`), or `CANCELLED`. */
  complete(request: ModelRequest): Promise<ModelReply>;
};
