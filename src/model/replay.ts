// A reply's reasoning is kept with its message, and goes back to the model that wrote it.
//
// Claude signs each thinking block over the system prompt, the tools, the messages before it and the thinking block
// before it, and refuses a request in which any of those has changed. A summary changes them, and so does a resumed
// conversation's new memory. So each reply records a digest of what came before it and which earlier thinking the
// model saw, and only an unbroken chain of replies whose digests still match is sent. The stored messages never change.
import { createHash } from 'node:crypto';
import type { AssistantMessage, Message, ModelRequest, ToolCall } from './types.ts';

export type Replay = {
  /** The transport, host and model. */
  author: string;
  /** The transport's own. */
  data: unknown;
  /** Of the conversation up to and including this message. Release 1 stored none. */
  digest?: string;
  /** The position of the last message whose reasoning was sent in the request for this one. */
  previous?: number;
};

type Conversation = Pick<ModelRequest, 'system' | 'tools' | 'messages'>;

/** A collision costs one refused request. */
const DIGEST_LENGTH = 8;

export function replayOf(message: Message | undefined, author: string): Replay | undefined {
  const replay = message?.role === 'assistant' ? (message.replay as Replay | undefined) : undefined;
  return replay?.author === author ? replay : undefined;
}

/** One for each message. */
export function digestsOf({ system, tools = [], messages }: Conversation): string[] {
  const hash = createHash('sha256').update(JSON.stringify([system, tools]));
  return messages.map((message) => {
    const calls =
      message.role === 'assistant' ? message.toolCalls.map((call) => [call.id, call.name, call.arguments]) : [];
    hash.update(JSON.stringify([message.role, message.content, calls]));
    return hash.copy().digest('hex').slice(0, DIGEST_LENGTH);
  });
}

/** The positions, in order, of the newest chain that is still valid. `replays` has one entry for each message. */
export function validChain(conversation: Conversation, replays: readonly (Replay | undefined)[]): number[] {
  const digests = digestsOf(conversation);
  const isValid = (at: number): boolean => at >= 0 && replays[at]?.digest === digests[at];
  const chain: number[] = [];
  for (let at = replays.findLastIndex((_, each) => isValid(each)); isValid(at); at = replays[at]?.previous ?? -1) {
    chain.unshift(at);
  }
  return chain;
}

/** Between the messages of one reply, such as commentary and the answer. */
export const PARAGRAPH = '\n\n';

export type TextPart = { type: 'text'; text: string; phase?: 'commentary' | 'final_answer' };

/** A reply's parts in the order they came. A call's part only marks its place. */
export type ReplyPart<Reasoning> = Reasoning | TextPart | { type: 'call' };

const isText = (part: { type: string }): part is TextPart => part.type === 'text';

/** The order and the labels of the other parts stay. */
export function withoutReasoning(data: unknown): unknown {
  return Array.isArray(data) ? data.filter(({ type }) => type === 'text' || type === 'call') : undefined;
}

/** The message in the order it came. What has no place in that order, as in release 1's messages, comes last. */
export function inOrder<Reasoning extends { type: string }, Item>(
  message: AssistantMessage,
  to: { reasoning(part: Reasoning): Item; text(part: TextPart): Item; call(call: ToolCall): Item },
): Item[] {
  const parts = (message.replay ?? []) as ReplyPart<Reasoning>[];
  const texts = parts.filter(isText).map((part) => part.text);
  const hasSameText = [texts.join(''), texts.filter(Boolean).join(PARAGRAPH)].includes(message.content);
  const calls = [...message.toolCalls];
  const text = (part: TextPart): Item[] => (part.text.trim() ? [to.text(part)] : []);
  const placed = parts.flatMap((part) => {
    if (isText(part)) return hasSameText ? text(part) : [];
    if (part.type !== 'call') return [to.reasoning(part as Reasoning)];
    return hasSameText ? calls.splice(0, 1).map(to.call) : [];
  });
  return [...placed, ...(hasSameText ? [] : text({ type: 'text', text: message.content })), ...calls.map(to.call)];
}
