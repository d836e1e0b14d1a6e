// Takes a model's reasoning out of the text of its reply. A server that has no parser for the model leaves it there,
// between tags such as <think> and </think>. When the chat template wrote the opening tag itself, only the closing
// one arrives.
//
// An answer may also talk about these tags, so one that is in code, or stands as a word in a sentence, is kept.
import type { Model } from './types.ts';

const CLOSING_TAGS = new Map([
  ...['think', 'thinking', 'thought', 'seed:think'].map((name) => [`<${name}>`, `</${name}>`] as const),
  ['[THINK]', '[/THINK]'],
]);
const LONE_CLOSING_TAG = '</think>';
const TAGS = [...CLOSING_TAGS.keys(), LONE_CLOSING_TAG];
const WAS_REASONING = "The text so far was the model's reasoning.";

type Listener = { onText(text: string): void /** What was passed on was reasoning after all. */; onVoid(): void };

/** Passes on the answer as it arrives. The result does not depend on where the chunks end. */
class ReasoningFilter {
  readonly #listener: Listener;
  /** Not yet passed on: what may be the start of a tag, or the inside of a block. */
  #held = '';
  /** The opening tag of the block that is being read. */
  #opening: string | undefined;
  #answer = '';
  #hasWords = false;
  #inCode = false;
  #hasSeenTag = false;
  #passedOn = 0;

  constructor(listener: Listener) {
    this.#listener = listener;
  }

  push(chunk: string): void {
    const searched = this.#opening ? this.#held.length : 0;
    this.#held += chunk;
    this.#read(searched, false);
    // Space before the first word waits, since it is dropped if a block follows.
    if (this.#hasWords) this.#passOn();
  }

  /** Returns the whole answer. */
  end(cutShort: boolean): string {
    this.#read(0, true);
    // A tag that follows some of the answer and is never closed was text.
    if (this.#opening && this.#hasWords && !cutShort) this.#keep(this.#opening + this.#held);
    this.#passOn();
    return this.#answer;
  }

  #read(searched: number, isLast: boolean): void {
    for (let from = searched; this.#held; from = 0) {
      if (!(this.#opening ? this.#skipBlock(this.#opening, from) : this.#readText(isLast))) return;
    }
  }

  /** Both of these return false when they need more text. */
  #skipBlock(opening: string, searched: number): boolean {
    const closing = CLOSING_TAGS.get(opening) as string;
    const at = this.#held.indexOf(closing, searched - closing.length);
    if (at < 0) return false;
    this.#held = this.#held.slice(at + closing.length);
    this.#opening = undefined;
    return true;
  }

  #readText(isLast: boolean): boolean {
    const held = this.#held;
    const at = held.search(/[<[]/);
    if (at !== 0) return this.#take(at < 0 ? held.length : at);
    // A whole tag waits too, for the character after it.
    if (!isLast && TAGS.some((tag) => tag.startsWith(held))) return false;
    const tag = TAGS.find((each) => held.startsWith(each));
    if (!tag) return this.#take(1);

    const isFirstTag = !this.#hasSeenTag;
    this.#hasSeenTag = true;
    const isWord = this.#hasWords && /[ \t"'(]/.test(this.#answer.slice(-1));
    if (this.#inCode) return this.#take(tag.length);
    if (tag === LONE_CLOSING_TAG) {
      const endsLine = /[\r\n]/.test(held.charAt(tag.length));
      if (this.#hasWords && (!isFirstTag || (isWord && !endsLine))) return this.#take(tag.length);
      if (this.#passedOn > 0) this.#listener.onVoid();
      this.#hasWords = false;
      this.#passedOn = 0;
    } else {
      if (isWord) return this.#take(tag.length);
      this.#opening = tag;
    }
    if (!this.#hasWords) this.#answer = '';
    this.#held = held.slice(tag.length);
    return true;
  }

  #take(length: number): true {
    this.#keep(this.#held.slice(0, length));
    this.#held = this.#held.slice(length);
    return true;
  }

  #keep(text: string): void {
    this.#answer += this.#hasSeenTag && !this.#hasWords ? text.trimStart() : text;
    this.#hasWords ||= text.trim() !== '';
    // A fence has three backticks and a span has one, so in either the count so far is odd.
    if (text.split('`').length % 2 === 0) this.#inCode = !this.#inCode;
  }

  #passOn(): void {
    const text = this.#answer.slice(this.#passedOn);
    this.#passedOn = this.#answer.length;
    if (text) this.#listener.onText(text);
  }
}

function answerIn(content: string, cutShort: boolean): string {
  const filter = new ReasoningFilter({ onText() {}, onVoid() {} });
  filter.push(content);
  return filter.end(cutShort);
}

/** The same requests, with no reasoning in the streamed text or in the reply's content. */
export function withoutInlineReasoning(model: Model): Model['complete'] {
  return async (request) => {
    const listener: Listener = {
      onText: (text) => request.onText?.(text),
      onVoid: () => request.onRetry?.(WAS_REASONING),
    };
    let filter = new ReasoningFilter(listener);
    const reply = await model.complete({
      ...request,
      onText: (text) => filter.push(text),
      onRetry(why) {
        filter = new ReasoningFilter(listener);
        request.onRetry?.(why);
      },
    });
    filter.end(reply.cutShort);
    return { ...reply, message: { ...reply.message, content: answerIn(reply.message.content, reply.cutShort) } };
  };
}
