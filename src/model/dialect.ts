// What one model accepts as a history, on any transport. The model's name gives a first guess. A gateway can call a
// model anything, so the server's complaints correct the guess.

import type { Transport } from '../config/settings.ts';
import { digestsOf, type Replay, replayOf, validChain, withoutReasoning } from './replay.ts';
import { sendable, withClosedTurns, withShortIds } from './sendable.ts';
import type { AssistantMessage, Message, ModelRequest } from './types.ts';

const MISTRAL = /(mi[sx]|mini|magi|dev|code)s?tral/i;
const BAD_CALL_ID = /tool.?call.?ids?\b.*\b(9|nine)\b|(tool_calls\[\d+\]\.id|call_id)\W+string too long/i;
const BAD_ROLE_ORDER = /role .user. after role .tool|roles must alternate/i;
const WANTS_THINKING = /thinking.*must be passed back|reasoning_content is missing/i;
/** Broad, since Anthropic does not promise its wording. */
const BAD_REASONING = /thinking\W* block|signature|invalid_encrypted_content|encrypted.content.*could not be/i;

export type Prepared = {
  messages: Message[];
  /** What to keep with the reply to these messages. */
  replayFor(reply: AssistantMessage, data: unknown): Replay;
  /** Changes what is prepared from now on, if the complaint is about the history. True when it did. */
  adapt(complaint: string): boolean;
};

export function createDialect(transport: Transport, host: string, model: string): (request: ModelRequest) => Prepared {
  const author = `${transport} ${host} ${model}`;
  const refused = new WeakSet<Replay>();
  let bindsThinking = transport === 'anthropic_messages' || /claude/i.test(model);
  let shortIds = MISTRAL.test(`${host} ${model}`);
  let closedTurns = shortIds;

  return (request) => {
    const replays = request.messages.map((message) => replayOf(message, author));
    const usable = replays.map((replay) => (replay && !refused.has(replay) ? replay : undefined));
    const sent = bindsThinking ? validChain(request, usable) : usable.flatMap((replay, at) => (replay ? [at] : []));
    let messages = sendable(
      request.messages.map((message, at) => {
        const data = replays[at]?.data;
        if (message.role !== 'assistant') return message;
        return { ...message, replay: sent.includes(at) ? data : withoutReasoning(data) };
      }),
    );
    if (shortIds) messages = withShortIds(messages);
    if (closedTurns) messages = withClosedTurns(messages);

    return {
      messages,
      replayFor(reply, data) {
        const digest = digestsOf({ ...request, messages: [...request.messages, reply] }).at(-1);
        return { author, data, digest, previous: sent.at(-1) };
      },
      adapt(complaint) {
        if (!shortIds && BAD_CALL_ID.test(complaint)) shortIds = true;
        else if (!closedTurns && BAD_ROLE_ORDER.test(complaint)) closedTurns = true;
        else if (bindsThinking && WANTS_THINKING.test(complaint)) bindsThinking = false;
        else if (sent.length > 0 && BAD_REASONING.test(complaint)) {
          for (const replay of replays) if (replay) refused.add(replay);
        } else return false;
        return true;
      },
    };
  };
}
