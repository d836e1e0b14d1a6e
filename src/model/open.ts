// Opens the model for a role, behind one interface for every provider. endpoint.ts finds the address and key in the
// config, wires/ speaks each provider's protocol, caller.ts retries, and dialect.ts adapts the history to what the
// model accepts.

import type { Environment } from '../base/environment.ts';
import { CordonError } from '../base/errors.ts';
import { countdownSignal } from '../base/waiting.ts';
import type { ModelSettings } from '../config/settings.ts';
import { connectEndpoint, openConnection, type Received } from './connection.ts';
import { resolveEndpoint } from './endpoint.ts';
import { withUniqueIds } from './sendable.ts';
import { askServedContext } from './served-context.ts';
import type { AssistantMessage, Model, ModelReply, ModelRequest, Role, Usage } from './types.ts';
import { estimateUsage } from './usage.ts';

const REVIEW_DEADLINE_MS = 30_000;
const LISTING_SILENCE_MS = 10_000;

function toReply(reply: Received, request: ModelRequest): ModelReply {
  const { content, cutShort } = reply;
  // A tool with no parameters is called with no text at all. In a reply cut short, that is not yet a call.
  const calls = reply.toolCalls.map((call) =>
    call.arguments.trim() || cutShort ? call : { ...call, arguments: '{}' },
  );
  const message: AssistantMessage = { role: 'assistant', content, toolCalls: withUniqueIds(calls, request.messages) };
  if (reply.replay) message.replay = reply.replayFor(message, reply.replay);
  const usage = reply.usage?.inputTokens ? { ...reply.usage, estimated: false } : estimateUsage(request, message);
  return { message, usage, cutShort };
}

/** A command is waiting, and the person can answer instead: the limit covers the whole call, retries too. */
function withDeadline(complete: Model['complete'], name: string, limitMs: number): Model['complete'] {
  return async (request) => {
    const deadline = countdownSignal(limitMs);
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
  const ask = await openConnection(endpoint, name, env);

  const complete: Model['complete'] = async (request) => {
    const received = await ask(request);
    const reply = toReply(received, request);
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
  const { wire, call } = await connectEndpoint(endpoint, env);
  return [...new Set(await call((link) => wire.listModels(link), { signal }))].sort();
}
