import { createHash, randomBytes } from 'node:crypto';
import { orUndefined } from '../base/errors.ts';
import type { Message, ToolCall } from './types.ts';

export function parseObject(text: string): Record<string, unknown> | undefined {
  const value = orUndefined(() => JSON.parse(text));
  return typeof value === 'object' && value !== null && !Array.isArray(value) ? value : undefined;
}

/** Output cut in the middle of an emoji leaves half a pair, which strict JSON parsers refuse. */
export const wellFormed = (text: string): string => text.replace(/\p{Cs}/gu, '\ufffd');

const plainName = (text: string): string => text.replace(/[^\w-]/g, '_').slice(0, 64) || '_';

function sendableCall(call: ToolCall): ToolCall {
  return { id: call.id, name: plainName(call.name), arguments: parseObject(call.arguments) ? call.arguments : '{}' };
}

/**
 * The history as endpoints accept it: one bad message would make them refuse every later request. A message always
 * maps to the same thing, which keeps the cached prefix valid. A failed request or a summary leaves two of the user's
 * messages in a row, which many chat templates refuse, so those are joined.
 */
export function sendable(messages: readonly Message[]): Message[] {
  const result: Message[] = [];
  for (const message of messages) {
    const content = message.content.trim() ? wellFormed(message.content) : '';
    const last = result.at(-1);
    if (message.role === 'assistant') {
      const toolCalls = message.toolCalls.map(sendableCall);
      if (content || toolCalls.length > 0) result.push({ ...message, content, toolCalls });
    } else if (message.role === 'user' && last?.role === 'user') last.content += content && `\n\n${content}`;
    else result.push({ ...message, content: content || '(empty)' });
  }
  return result;
}

/** Nine letters and digits is the only form that Mistral takes, and every other server takes it too. */
export function withShortIds(messages: readonly Message[]): Message[] {
  const short = (id: string): string =>
    /^[a-z\d]{9}$/i.test(id) ? id : createHash('sha256').update(id).digest('hex').slice(0, 9);
  return messages.map((message) => {
    if (message.role === 'user') return message;
    if (message.role === 'tool') return { ...message, toolCallId: short(message.toolCallId) };
    return { ...message, toolCalls: message.toolCalls.map((call) => ({ ...call, id: short(call.id) })) };
  });
}

/** A turn that was stopped ends in a tool's result. Mistral refuses a message of the user's straight after one. */
export function withClosedTurns(messages: readonly Message[]): Message[] {
  const ending: Message = { role: 'assistant', content: '[The turn was stopped here.]', toolCalls: [] };
  return messages.flatMap((message, at) =>
    message.role === 'user' && messages[at - 1]?.role === 'tool' ? [ending, message] : [message],
  );
}

/** Gives a call a new id where the server sent none, or one already used. */
export function withUniqueIds(calls: readonly ToolCall[], history: readonly Message[]): ToolCall[] {
  const used = new Set(history.flatMap((message) => (message.role === 'tool' ? [message.toolCallId] : [])));
  return calls.map((call) => {
    const id = call.id && !used.has(call.id) ? call.id : randomBytes(5).toString('hex').slice(1);
    used.add(id);
    return { ...call, id };
  });
}
