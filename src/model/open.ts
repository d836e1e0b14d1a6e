import type { Environment, ModelSettings } from '../config/settings.ts';
import { CordonError } from '../errors.ts';
import { LONGEST_TIMER_MS } from '../waiting.ts';
import { type Caller, createCaller } from './caller.ts';
import { type Endpoint, resolveEndpoint } from './endpoint.ts';
import { fetchFor } from './fetch.ts';
import { type Replay, sendable, wellFormed, withUniqueIds } from './sendable.ts';
import { askServedContext } from './served-context.ts';
import type { AssistantMessage, Model, ModelReply, ModelRequest, Role, Usage } from './types.ts';
import { estimateUsage } from './usage.ts';
import type { Wire, WireReply } from './wire.ts';

const REVIEW_DEADLINE_MS = 30_000;
const LISTING_SILENCE_MS = 10_000;

const WIRES = {
  chat_completions: () => import('./wires/chat-completions.ts'),
  responses: () => import('./wires/responses.ts'),
  anthropic_messages: () => import('./wires/anthropic-messages.ts'),
};

async function connect(endpoint: Endpoint, env: Environment): Promise<{ wire: Wire; call: Caller }> {
  const wire = (await WIRES[endpoint.transport]()).createWire(endpoint);
  return { wire, call: createCaller(endpoint, wire, await fetchFor(endpoint, env)) };
}

function toReply(reply: WireReply, request: ModelRequest, author: string): ModelReply {
  const { content, cutShort } = reply;
  // A tool with no parameters is called with no text at all. In a reply cut short, that is not yet a call.
  const calls = reply.toolCalls.map((call) =>
    call.arguments.trim() || cutShort ? call : { ...call, arguments: '{}' },
  );
  const message: AssistantMessage = { role: 'assistant', content, toolCalls: withUniqueIds(calls, request.messages) };
  if (reply.replay) message.replay = { author, data: reply.replay } satisfies Replay;
  const usage = reply.usage?.inputTokens ? { ...reply.usage, estimated: false } : estimateUsage(request, message);
  return { message, usage, cutShort };
}

/** A command is waiting, and the person can answer instead: the limit covers the whole call, retries too. */
function withDeadline(complete: Model['complete'], name: string, limitMs: number): Model['complete'] {
  return async (request) => {
    const deadline = AbortSignal.timeout(Math.ceil(Math.min(limitMs, LONGEST_TIMER_MS)));
    const signal = request.signal ? AbortSignal.any([request.signal, deadline]) : deadline;
    try {
      return await complete({ ...request, signal });
    } catch (error) {
      if (!deadline.aborted || request.signal?.aborted) throw error;
      const message = `${name} gave no answer in ${limitMs / 1000} s. \`auxiliary.approval.timeout\` sets the limit.`;
      throw new CordonError('MODEL', message);
    }
  };
}

/** Makes no request. Rejects with a `CONFIG` error that says what to set. */
export async function openModel(
  role: Role,
  settings: ModelSettings,
  env: Environment,
  onUsage?: (role: Role, modelName: string, usage: Usage) => void,
): Promise<Model> {
  const endpoint = resolveEndpoint(role, settings, env);
  const name = endpoint.model;
  if (!name) {
    const message = `No model is named for ${endpoint.url.host}. Pass --model, or set \`model.default\` in the config.`;
    throw new CordonError('CONFIG', message);
  }
  const { wire, call } = await connect(endpoint, env);
  const author = `${endpoint.transport} ${endpoint.url.host} ${name}`;

  const complete: Model['complete'] = async (request) => {
    const wireRequest = {
      model: name,
      system: wellFormed(request.system),
      messages: sendable(request.messages, author),
      tools: request.tools ?? [],
      maxTokens: request.maxTokens,
      onText: (text: string) => text && request.onText?.(text),
    };
    const received = await call((link) => wire.complete(wireRequest, link), request);
    const reply = toReply(received, request, author);
    onUsage?.(role, name, reply.usage);
    if (received.filtered) {
      const message = `The content filter at ${endpoint.url.host} stopped the reply of ${name}.`;
      throw new CordonError('MODEL', `${message} Reword the request, start a new conversation, or use another model.`);
    }
    return reply;
  };

  const deadlineMs = settings.approval?.timeoutMs ?? REVIEW_DEADLINE_MS;
  return {
    name,
    contextLength: endpoint.contextLength,
    servedContext: (signal) => askServedContext(endpoint, env, signal),
    complete: role === 'approval' ? withDeadline(complete, name, deadlineMs) : complete,
  };
}

/** Whether `openModel` would succeed. It loads no client and makes no request. */
export function hasModel(role: Role, settings: ModelSettings, env: Environment): boolean {
  try {
    return Boolean(resolveEndpoint(role, settings, env).model);
  } catch (error) {
    if (error instanceof CordonError) return false;
    throw error;
  }
}

/** The sorted names that the main model's provider offers. No model need be named yet. */
export async function listModels(settings: ModelSettings, env: Environment, signal?: AbortSignal): Promise<string[]> {
  const endpoint = { ...resolveEndpoint('main', settings, env), model: undefined, timeoutMs: LISTING_SILENCE_MS };
  const { wire, call } = await connect(endpoint, env);
  return [...new Set(await call((link) => wire.listModels(link), { signal }))].sort();
}
