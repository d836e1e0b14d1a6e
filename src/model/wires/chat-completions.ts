import type OpenAI from 'openai';
import type { ModelEndpoint } from '../endpoint.ts';
import { parseObject } from '../sendable.ts';
import type { Message, TokenCounts, ToolCall } from '../types.ts';
import { ENDED_EARLY, isWhole, serverError, type Wire, type WireReply, type WireRequest, wholeBody } from '../wire.ts';
import { clientFor, listModels } from './openai-client.ts';

type ChatMessage = OpenAI.ChatCompletionMessageParam;
type ReasoningDetail = { type?: string; index?: number; text?: string; summary?: string };

/** Compatible servers add fields and leave out required ones, so the client's own types promise too much. */
type Delta = {
  content?: string | { text?: string }[] | null;
  refusal?: string | null;
  tool_calls?: CallFragment[] | null;
  reasoning?: unknown;
  reasoning_content?: string | null;
  reasoning_details?: ReasoningDetail[] | null;
};
type Chunk = {
  choices?: { delta?: Delta; message?: Delta; finish_reason?: string | null; error?: unknown }[] | null;
  usage?: (Partial<OpenAI.CompletionUsage> & { prompt_cache_hit_tokens?: number }) | null;
};

/** What Ollama, DeepSeek, OpenRouter and Gemini, in that order, send with a reply and want back. */
type Replay = {
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: ReasoningDetail[];
  extras?: unknown[];
};

/** Which assistant messages carry reasoning. DeepSeek wants it on `all`, also those that came without. */
type ReasoningOn = 'all' | 'own' | 'none';

const WANTS_REASONING = /reasoning.content.*(must be passed back|is missing)|missing .?reasoning_content/i;
const NAMES_REASONING = /\breasoning(_content|_details)?\b(?!.effort)/;
const UNKNOWN_FIELD = /unsupported|unrecognized|unknown|not permitted|extra_forbidden/i;

function toChatMessage(message: Message, reasoningOn: ReasoningOn): ChatMessage {
  if (message.role === 'user') return { role: 'user', content: message.content };
  if (message.role === 'tool') return { role: 'tool', tool_call_id: message.toolCallId, content: message.content };
  const { extras, ...own } = (message.replay ?? {}) as Replay;
  const reasoning = { all: { reasoning_content: ' ', ...own }, own, none: {} }[reasoningOn];
  if (message.toolCalls.length === 0) return { role: 'assistant', content: message.content, ...reasoning };
  const calls = message.toolCalls.map(({ id, ...call }, position) => ({
    id,
    type: 'function' as const,
    function: call,
    ...(extras?.[position] ? { extra_content: extras[position] } : {}),
  }));
  return { role: 'assistant', content: message.content || null, tool_calls: calls, ...reasoning };
}

function withCacheMarks(messages: ChatMessage[]): ChatMessage[] {
  return messages.map((message, position) => {
    const marked = message.role === 'system' || position === messages.length - 1;
    if (!marked || typeof message.content !== 'string') return message;
    const part = { type: 'text', text: message.content, cache_control: { type: 'ephemeral' } };
    return { ...message, content: [part] } as ChatMessage;
  });
}

function toUsage(usage: NonNullable<Chunk['usage']>): TokenCounts {
  return {
    inputTokens: usage.prompt_tokens ?? 0,
    cachedTokens: usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? 0,
    outputTokens: usage.completion_tokens ?? 0,
  };
}

/** A signature covers a whole block, so its streamed pieces are joined again. */
function addDetail(details: ReasoningDetail[], piece: ReasoningDetail): void {
  const last = details.at(-1);
  const field = piece.type === 'reasoning.summary' ? 'summary' : 'text';
  if (!last || last.type !== piece.type || last.index !== piece.index || piece.type === 'reasoning.encrypted') {
    details.push({ ...piece });
    return;
  }
  const given = Object.fromEntries(Object.entries(piece).filter(([, value]) => value));
  Object.assign(last, given, { [field]: (last[field] ?? '') + (piece[field] ?? '') });
}

async function collect(
  chunks: AsyncIterable<Chunk> | Chunk[],
  onText: WireRequest['onText'],
): Promise<WireReply & { finished: boolean }> {
  const calls: AssembledCall[] = [];
  const replay: Replay = {};
  let content = '';
  let usage: TokenCounts | undefined;
  let finish: string | undefined;
  for await (const chunk of chunks) {
    if (chunk.usage) usage = toUsage(chunk.usage);
    const choice = chunk.choices?.[0];
    if (choice?.error) throw serverError(choice.error);
    finish = choice?.finish_reason || finish;
    const delta = choice?.delta ?? choice?.message ?? {};
    const text = Array.isArray(delta.content) ? delta.content.map((part) => part.text ?? '').join('') : delta.content;
    content += text || delta.refusal || '';
    onText(text || delta.refusal || '');
    for (const [position, fragment] of (delta.tool_calls ?? []).entries()) {
      addFragment(calls, choice?.delta ? fragment : { ...fragment, index: position });
    }
    if (delta.reasoning && typeof delta.reasoning === 'string')
      replay.reasoning = (replay.reasoning ?? '') + delta.reasoning;
    if (delta.reasoning_content) replay.reasoning_content = (replay.reasoning_content ?? '') + delta.reasoning_content;
    for (const piece of delta.reasoning_details ?? []) {
      replay.reasoning_details ??= [];
      addDetail(replay.reasoning_details, piece);
    }
  }
  if (finish === 'error') throw new Error('the provider reported an error');
  // OpenRouter sends the same text in both.
  if (replay.reasoning_details) delete replay.reasoning;
  if (calls.some((call) => call.extra)) replay.extras = calls.map((call) => call.extra ?? null);
  return {
    content,
    toolCalls: calls.map((call) => ({ id: call.id, name: call.name, arguments: call.arguments })),
    replay: Object.keys(replay).length > 0 ? replay : undefined,
    usage,
    cutShort: finish === 'length',
    filtered: finish === 'content_filter',
    finished: finish !== undefined,
  };
}

export function createWire({ url, extraBody, model: modelName = '' }: ModelEndpoint): Wire {
  let reasoningOn: ReasoningOn = modelName.startsWith('deepseek') ? 'all' : 'own';
  let asksForUsage = true;
  let limitField = url.hostname === 'api.openai.com' ? 'max_completion_tokens' : 'max_tokens';

  function bodyFor({
    model,
    system,
    messages,
    tools,
    maxTokens,
    effort,
  }: WireRequest): OpenAI.ChatCompletionCreateParamsStreaming {
    const all = [
      ...(system ? [{ role: 'system' as const, content: system }] : []),
      ...messages.map((message) => toChatMessage(message, reasoningOn)),
    ];
    const functions = tools.map(({ name, description, parameters }) => ({
      type: 'function' as const,
      function: { name, description, parameters },
    }));
    return {
      model,
      // Behind a router, Anthropic's models cache only what is marked. Others cache by themselves.
      messages: model.startsWith('anthropic/') ? withCacheMarks(all) : all,
      ...(functions.length > 0 && { tools: functions }),
      ...(maxTokens !== undefined && { [limitField]: maxTokens }),
      ...(asksForUsage && { stream_options: { include_usage: true } }),
      ...(effort && { reasoning_effort: effort as OpenAI.ReasoningEffort }),
      ...extraBody,
      stream: true,
    };
  }

  return {
    listModels,
    async complete(request, link) {
      const { data, response } = await clientFor(link).chat.completions.create(bodyFor(request)).withResponse();
      const whole = isWhole(response);
      const { finished, ...reply } = await collect(whole ? [await wholeBody<Chunk>(response)] : data, request.onText);
      const wholeAnswer = whole && (reply.content !== '' || reply.toolCalls.length > 0);
      if (!finished && !wholeAnswer && !link.sawDone()) throw new Error(ENDED_EARLY);
      return reply;
    },
    adapt(complaint) {
      if (asksForUsage && /stream_options|include_usage/.test(complaint)) asksForUsage = false;
      else if (limitField === 'max_tokens' && /use .?max_completion_tokens/i.test(complaint))
        limitField = 'max_completion_tokens';
      else if (reasoningOn === 'own' && WANTS_REASONING.test(complaint)) reasoningOn = 'all';
      else if (reasoningOn !== 'none' && NAMES_REASONING.test(complaint) && UNKNOWN_FIELD.test(complaint))
        reasoningOn = 'none';
      else return false;
      return true;
    },
  };
}

/** A piece of a streamed tool call. Servers leave out, repeat or reuse any of its fields. */
type CallFragment = {
  index?: number;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown };
  /** Gemini's signature, which it wants back. */
  extra_content?: unknown;
};

type AssembledCall = ToolCall & { index: number | undefined; extra?: unknown };

function textOf(args: unknown): string {
  if (args === undefined || args === null) return '';
  return typeof args === 'string' ? args : JSON.stringify(args);
}

/** Joins a fragment to the call that it continues, or starts another. */
export function addFragment(calls: AssembledCall[], fragment: CallFragment): void {
  const { index } = fragment;
  const id = fragment.id ?? '';
  const name = fragment.function?.name ?? '';
  const text = textOf(fragment.function?.arguments);

  const atIndex = calls.filter((call) => index === undefined || call.index === index);
  const current =
    atIndex.findLast((call) => id && call.id === id) ?? atIndex.at(-1) ?? (id || name ? undefined : calls.at(-1));
  const restarts = current && text.trimStart().startsWith('{') && parseObject(current.arguments) !== undefined;
  const differs = (ours: string, theirs: string): boolean => Boolean(ours && theirs && ours !== theirs);

  if (!current || differs(name, current.name) || (name && differs(id, current.id))) {
    calls.push({ index, id, name, arguments: text, extra: fragment.extra_content });
  } else if (!restarts) {
    current.id ||= id;
    current.name ||= name;
    current.arguments += text;
    current.extra ??= fragment.extra_content;
  } else if (current.arguments.trim() === '{}' && (!name || (id && id === current.id))) {
    // The first fragment held a placeholder.
    current.arguments = text;
  } else if (text !== current.arguments) {
    // With the same text it is the same call sent again, which must not run twice.
    calls.push({ index, id, name: name || current.name, arguments: text, extra: fragment.extra_content });
  }
}
