import Anthropic from '@anthropic-ai/sdk';
import type { Attempt } from '../attempt.ts';
import type { ModelEndpoint } from '../endpoint.ts';
import { inOrder, type ReplyPart } from '../replay.ts';
import { parseObject } from '../sendable.ts';
import type { Message } from '../types.ts';
import { ENDED_EARLY, isWhole, type Wire, type WireReply, type WireRequest, wholeBody } from '../wire.ts';

type Block = Anthropic.ContentBlockParam;
type Thinking = Anthropic.ThinkingBlockParam | Anthropic.RedactedThinkingBlockParam;
type Turn = { role: 'user' | 'assistant'; content: Block[] };
/** `json` is a tool call's input as it was streamed. */
type Received = {
  blocks: (Anthropic.ContentBlock & { json?: string })[];
  usage: Partial<Anthropic.Usage>;
  stop: string | null;
};

/** The API has no default. */
const DEFAULT_MAX_TOKENS = 32_000;
const CACHE_MARK = { cache_control: { type: 'ephemeral' } } as const;

const clientFor = (link: Attempt): Anthropic =>
  new Anthropic({ ...link.client, streamIdleTimeout: null, openTelemetry: false });

/** A conversation begun on another provider may have ids that this API refuses. */
const plainId = (id: string): string => id.replace(/[^\w-]/g, (char) => `_${char.charCodeAt(0).toString(16)}`);

function toBlocks(message: Message): Block[] {
  if (message.role === 'user') return [{ type: 'text', text: message.content }];
  if (message.role === 'tool')
    return [{ type: 'tool_result', tool_use_id: plainId(message.toolCallId), content: message.content }];
  return inOrder<Thinking, Block>(message, {
    reasoning: (block) => block,
    text: ({ text }) => ({ type: 'text', text }),
    call: (call) => ({ type: 'tool_use', id: plainId(call.id), name: call.name, input: parseObject(call.arguments) }),
  });
}

function toTurns(messages: readonly Message[]): Turn[] {
  const turns: Turn[] = [];
  for (const message of messages) {
    const role = message.role === 'assistant' ? 'assistant' : 'user';
    const last = turns.at(-1);
    if (last?.role === role) last.content.push(...toBlocks(message));
    else turns.push({ role, content: toBlocks(message) });
  }
  // The last mark writes the cache. The one before reads what the previous request wrote, however long this turn is.
  for (const turn of turns.filter(({ role }) => role === 'user').slice(-2)) {
    Object.assign(turn.content.at(-1) ?? {}, CACHE_MARK);
  }
  return turns;
}

function extend(block: Received['blocks'][number] | undefined, delta: Anthropic.RawContentBlockDelta): void {
  if (block?.type === 'text' && delta.type === 'text_delta') block.text += delta.text;
  if (block?.type === 'tool_use' && delta.type === 'input_json_delta')
    block.json = (block.json ?? '') + delta.partial_json;
  if (block?.type === 'thinking' && delta.type === 'thinking_delta') block.thinking += delta.thinking;
  if (block?.type === 'thinking' && delta.type === 'signature_delta') block.signature = delta.signature;
}

async function collect(
  events: AsyncIterable<Anthropic.RawMessageStreamEvent>,
  onText: WireRequest['onText'],
): Promise<Received> {
  const blocks = new Map<number, Received['blocks'][number]>();
  const usage: Received['usage'] = {};
  let stop: string | null = null;
  for await (const event of events) {
    if (event.type === 'message_start') Object.assign(usage, event.message.usage);
    if (event.type === 'content_block_start') blocks.set(event.index, event.content_block);
    if (event.type === 'content_block_delta') {
      extend(blocks.get(event.index), event.delta);
      if (event.delta.type === 'text_delta') onText(event.delta.text);
    }
    if (event.type === 'message_delta') {
      stop = event.delta.stop_reason;
      Object.assign(usage, Object.fromEntries(Object.entries(event.usage ?? {}).filter(([, count]) => count)));
    }
  }
  if (!stop) throw new Error(ENDED_EARLY);
  return { blocks: [...blocks.values()], usage, stop };
}

function toParts(block: Anthropic.ContentBlock): ReplyPart<Thinking>[] {
  if (block.type === 'text') return [{ type: 'text', text: block.text }];
  if (block.type === 'tool_use') return [{ type: 'call' }];
  return block.type === 'redacted_thinking' || (block.type === 'thinking' && block.signature) ? [block] : [];
}

function toReply({ blocks, usage, stop }: Received): WireReply {
  const parts = blocks.flatMap(toParts);
  const cachedTokens = usage.cache_read_input_tokens ?? 0;
  const inputOf = (input: unknown): string => (Object.keys(input ?? {}).length > 0 ? JSON.stringify(input) : '');
  return {
    content: blocks.map((block) => (block.type === 'text' ? block.text : '')).join(''),
    toolCalls: blocks.flatMap((block) =>
      block.type === 'tool_use'
        ? [{ id: block.id ?? '', name: block.name, arguments: block.json || inputOf(block.input) }]
        : [],
    ),
    replay: parts.some(({ type }) => type.endsWith('thinking')) ? parts : undefined,
    usage: {
      // This API counts cached tokens outside `input_tokens`.
      inputTokens: (usage.input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0) + cachedTokens,
      cachedTokens,
      outputTokens: usage.output_tokens ?? 0,
    },
    cutShort: stop === 'max_tokens' || stop === 'model_context_window_exceeded',
    filtered: stop === 'refusal',
  };
}

function effortFields(effort: string | undefined): Pick<Anthropic.MessageCreateParams, 'thinking' | 'output_config'> {
  if (!effort) return {};
  if (effort === 'none') return { thinking: { type: 'disabled' } };
  return { output_config: { effort: (effort === 'minimal' ? 'low' : effort) as Anthropic.OutputConfig['effort'] } };
}

export function createWire({ extraBody }: ModelEndpoint): Wire {
  let outputCeiling = Number.POSITIVE_INFINITY;

  function bodyFor({
    model,
    system,
    messages,
    tools,
    maxTokens,
    effort,
  }: WireRequest): Anthropic.MessageCreateParamsStreaming {
    const definitions = tools.map(({ name, description, parameters }) => ({
      name,
      description,
      input_schema: { ...parameters, type: 'object' as const },
    }));
    return {
      model,
      max_tokens: Math.min(maxTokens ?? DEFAULT_MAX_TOKENS, outputCeiling),
      // Tools come before the system prompt in the cache, so this mark covers both.
      ...(system && { system: [{ type: 'text' as const, text: system, ...CACHE_MARK }] }),
      ...(definitions.length > 0 && { tools: definitions }),
      messages: toTurns(messages),
      ...effortFields(effort),
      ...extraBody,
      stream: true,
    };
  }

  return {
    async complete(request, link) {
      const { data, response } = await clientFor(link).messages.create(bodyFor(request)).withResponse();
      if (!isWhole(response)) return toReply(await collect(data, request.onText));
      const { content, usage, stop_reason } = await wholeBody<Anthropic.Message>(response);
      const reply = toReply({ blocks: content, usage: usage ?? {}, stop: stop_reason });
      request.onText(reply.content);
      return reply;
    },
    async listModels(link) {
      const page = await clientFor(link).models.list({ limit: 1000 });
      return page.data.map((model) => model.id);
    },
    adapt(complaint) {
      const allowed = Number(/max_tokens: \d+ > (\d+)/.exec(complaint)?.[1]);
      if (!(allowed < outputCeiling)) return false;
      outputCeiling = allowed;
      return true;
    },
  };
}
