import type { Message, ToolCall } from '../model/types.ts';
import { tokensIn } from '../model/usage.ts';
import type { MessageStore } from './types.ts';

/** The messages that the model is sent, kept in step with the message store. */
export class History {
  #messages: Message[];
  readonly #messageStore: MessageStore | undefined;
  readonly #promptTokens: number;
  /** The endpoint's own count for the first `messages` messages, with the prompt. */
  #measured: { tokens: number; messages: number } | undefined;

  constructor(messages: readonly Message[], messageStore: MessageStore | undefined, promptTokens: number) {
    this.#messages = [...messages];
    this.#messageStore = messageStore;
    this.#promptTokens = promptTokens;
  }

  get messages(): readonly Message[] {
    return this.#messages;
  }

  /** The size of the next request. */
  get tokens(): number {
    const { tokens, messages } = this.#measured ?? { tokens: 0, messages: 0 };
    // Some local servers count only what they did not have cached.
    return Math.max(tokens + tokensIn(this.#messages.slice(messages)), this.#promptTokens + tokensIn(this.#messages));
  }

  measure(inputTokens: number): void {
    this.#measured = { tokens: inputTokens, messages: this.#messages.length };
  }

  add(message: Message): void {
    this.#messageStore?.append(message);
    this.#messages = [...this.#messages, message];
  }

  addResult(call: ToolCall, content: string): void {
    this.add({ role: 'tool', toolCallId: call.id, content });
  }

  /** Gives an error as the result of each call that has none. */
  settleCalls(error: string): void {
    const index = this.#messages.findLastIndex(({ role }) => role !== 'tool');
    const last = this.#messages[index];
    if (last?.role !== 'assistant') return;
    const answered = this.#messages.length - index - 1;
    for (const call of last.toolCalls.slice(answered)) this.addResult(call, JSON.stringify({ error }));
  }

  replaceStart(count: number, summary: string): void {
    this.#messageStore?.compact(summary, this.#messages.length - count);
    this.#messages = [{ role: 'user', content: summary }, ...this.#messages.slice(count)];
    this.#measured = undefined;
  }
}
