import type OpenAI from 'openai';
import type { ModelEndpoint } from '../endpoint.ts';
import { inOrder, PARAGRAPH, type ReplyPart } from '../replay.ts';
import type { Message } from '../types.ts';
import { ENDED_EARLY, isWhole, type Wire, type WireReply, type WireRequest, wholeBody } from '../wire.ts';
import { clientFor, listModels } from './openai-client.ts';

type InputItem = OpenAI.Responses.ResponseInputItem;
type OutputItem = OpenAI.Responses.ResponseOutputItem;
type Reasoning = Omit<OpenAI.Responses.ResponseReasoningItem, 'id'>;
type ModelResponse = OpenAI.Responses.Response;

function toItems(message: Message): InputItem[] {
  if (message.role === 'user') return [{ role: 'user', content: message.content }];
  if (message.role === 'tool')
    return [{ type: 'function_call_output', call_id: message.toolCallId, output: message.content }];
  return inOrder<Reasoning, InputItem>(message, {
    reasoning: (item) => item as InputItem,
    text: ({ text, phase }) => ({ role: 'assistant', content: text, ...(phase && { phase }) }),
    call: ({ id, ...call }) => ({ type: 'function_call', call_id: id, ...call }),
  });
}

function textOf(item: OutputItem): string {
  if (item.type !== 'message') return '';
  return (item.content ?? []).map((part) => (part.type === 'refusal' ? part.refusal : part.text)).join('');
}

function toParts(item: OutputItem): ReplyPart<Reasoning>[] {
  if (item.type === 'message') return [{ type: 'text', text: textOf(item), ...(item.phase && { phase: item.phase }) }];
  if (item.type === 'function_call') return [{ type: 'call' }];
  if (item.type !== 'reasoning' || !item.encrypted_content) return [];
  // Nothing is stored on the server, so an item's id would point at nothing.
  return [{ type: item.type, summary: item.summary ?? [], encrypted_content: item.encrypted_content }];
}

function toReply({ output, usage, status, incomplete_details }: ModelResponse, limit: number): WireReply {
  const parts = output.flatMap(toParts);
  return {
    content: output.map(textOf).filter(Boolean).join(PARAGRAPH),
    toolCalls: output.flatMap((item) =>
      item.type === 'function_call'
        ? [{ id: item.call_id ?? '', name: item.name, arguments: item.arguments ?? '' }]
        : [],
    ),
    replay: parts.some((part) => part.type === 'reasoning' || 'phase' in part) ? parts : undefined,
    usage: usage
      ? {
          inputTokens: usage.input_tokens,
          cachedTokens: usage.input_tokens_details?.cached_tokens ?? 0,
          outputTokens: usage.output_tokens ?? 0,
        }
      : undefined,
    // Ollama and llama.cpp call a reply that they cut off complete.
    cutShort: status === 'incomplete' || (usage?.output_tokens ?? 0) >= limit,
    filtered: incomplete_details?.reason === 'content_filter',
  };
}

async function collect(
  events: AsyncIterable<OpenAI.Responses.ResponseStreamEvent>,
  onText: WireRequest['onText'],
): Promise<ModelResponse> {
  const items: OutputItem[] = [];
  let gap = '';
  for await (const event of events) {
    switch (event.type) {
      case 'response.output_text.delta':
      case 'response.refusal.delta':
        onText(gap + (event.delta ?? ''));
        gap = '';
        break;
      case 'response.output_item.done':
        items.push(event.item);
        if (textOf(event.item)) gap = PARAGRAPH;
        break;
      case 'response.completed':
      case 'response.incomplete':
        // Some servers leave the output out of the last event.
        return { ...event.response, output: event.response.output?.length ? event.response.output : items };
      case 'response.failed':
        throw new Error(`${event.response.error?.message} (${event.response.error?.code})`);
      case 'error':
        throw new Error(`${event.message} (${event.code})`);
    }
  }
  throw new Error(ENDED_EARLY);
}

export function createWire({ extraBody }: ModelEndpoint): Wire {
  let asksForReasoning = true;

  function bodyFor({
    model,
    system,
    messages,
    tools,
    maxTokens,
    effort,
  }: WireRequest): OpenAI.Responses.ResponseCreateParamsStreaming {
    // Strict mode, the default here, would make every optional argument required.
    const functions = tools.map(({ name, description, parameters }) => ({
      type: 'function' as const,
      name,
      description,
      parameters,
      strict: false,
    }));
    return {
      model,
      ...(system && { instructions: system }),
      input: messages.flatMap(toItems),
      ...(functions.length > 0 && { tools: functions }),
      ...(maxTokens !== undefined && { max_output_tokens: maxTokens }),
      ...(asksForReasoning && { include: ['reasoning.encrypted_content' as const] }),
      ...(effort && { reasoning: { effort: effort as OpenAI.ReasoningEffort } }),
      store: false,
      ...extraBody,
      stream: true,
    };
  }

  return {
    listModels,
    async complete(request, link) {
      const body = bodyFor(request);
      const limit = body.max_output_tokens ?? Number.POSITIVE_INFINITY;
      const { data, response } = await clientFor(link).responses.create(body).withResponse();
      if (!isWhole(response)) return toReply(await collect(data, request.onText), limit);
      const reply = toReply(await wholeBody<ModelResponse>(response), limit);
      request.onText(reply.content);
      return reply;
    },
    adapt(complaint) {
      if (!asksForReasoning || !/encrypted.content|['"`]include\b/i.test(complaint)) return false;
      asksForReasoning = false;
      return true;
    },
  };
}
