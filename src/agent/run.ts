// The agent's loop for one user message: ask the model, run the tool calls in its reply, and ask again until a reply
// has none. The loop also stops at the turn or token limit, or on cancellation. When the context is nearly full, older
// messages are replaced by a summary. Every tool call gets a result in the history, even after a failure, because
// providers refuse a history with an unanswered call.

import { CordonError, codeOf } from '../base/errors.ts';
import { clipMiddle } from '../base/text/clip.ts';
import { digits } from '../base/text/format.ts';
import { ContextOverflowError } from '../model/failure.ts';
import { withoutInlineReasoning } from '../model/inline-reasoning.ts';
import { describeContext, howToRaise } from '../model/served-context.ts';
import type { Model, ModelReply, Role, ServedContext, ToolCall, ToolDefinition, Usage } from '../model/types.ts';
import { tokensIn } from '../model/usage.ts';
import { cutPoint, summarise, summaryMessage } from './compaction.ts';
import type { History } from './history.ts';
import type { Tools } from './tools/types.ts';
import { type AgentEvent, type AgentResult, addUsage, NO_TOTALS, type SendOptions, tokensOf } from './types.ts';
import { NO_REPLY, noAnswerError, whyUseless } from './useless-reply.ts';

export type RunSettings = {
  model: Model;
  /** Opened when it is first needed. Defaults to `model`. */
  compressionModel?(): Promise<Model>;
  tools: Tools;
  system: string;
  /** Both limits are for one message of the user's. The budget counts input and output, of every role. */
  maxTurns: number;
  tokenBudget?: number;
  /** Awaited once for each message of the user's, before the first tool that is not read-only. */
  beforeFirstChange?(signal: AbortSignal): Promise<void>;
};

/** Shares of the model's context. */
const COMPACT_AT = 0.8;
const KEEP_RECENT = 0.25;

/** How many useless replies in a row end the work. */
const MAX_USELESS_REPLIES = 3;

const GO_ON = '[Your reply was cut off at the length limit. Go on from exactly where it stopped.]';
const NOT_RUN = 'This call was not run: the turn was stopped before it.';
const OUTCOME_UNKNOWN =
  'The turn was cut off before this call had a result, so its outcome is unknown: it may have run fully, partly or ' +
  'not at all. It was not run again. Check what happened before you repeat it.';

export function definitionsOf(tools: Tools): ToolDefinition[] {
  return tools.list.map(({ name, description, parameters }) => ({ name, description, parameters }));
}

/** The work on one message of the user's. */
export class AgentRun {
  usage = NO_TOTALS;
  readonly #settings: RunSettings;
  readonly #history: History;
  readonly #signal: AbortSignal;
  readonly #onEvent: SendOptions['onEvent'];
  #fitted: Promise<FittedModel> | undefined;
  #request: string | undefined;
  #turns = 0;
  #answer = '';
  #hasChanged = false;

  constructor(settings: RunSettings, history: History, options: SendOptions & { signal: AbortSignal }) {
    this.#settings = settings;
    this.#history = history;
    this.#signal = options.signal;
    this.#onEvent = options.onEvent;
  }

  async answer(request: string): Promise<AgentResult> {
    if (this.#signal.aborted) return this.#result('cancelled');
    this.#request = request;
    this.#history.settleCalls(OUTCOME_UNKNOWN);
    this.#history.add({ role: 'user', content: request });
    try {
      return await this.#loop();
    } catch (error) {
      this.#history.settleCalls(OUTCOME_UNKNOWN);
      if (this.#signal.aborted && (codeOf(error) === 'CANCELLED' || error === this.#signal.reason)) {
        return this.#result('cancelled');
      }
      throw error;
    }
  }

  charge(role: Role, model: string, usage: Usage): void {
    this.usage = addUsage(this.usage, role, usage);
    this.#emit({ type: 'usage', role, model, usage });
  }

  /** Summarises all but the recent `share` of the conversation. False when there was nothing to gain. */
  async compact(share = KEEP_RECENT): Promise<boolean> {
    this.#history.settleCalls(OUTCOME_UNKNOWN);
    const { messages, tokens: tokensBefore } = this.#history;
    const main = await this.#model();
    const { contextLength } = main;
    const last = messages.at(-1);
    const cut = Math.min(
      cutPoint(messages, share * Math.min(contextLength, tokensIn(messages))),
      // What the user has just said is never summarised.
      last?.role === 'user' ? messages.length - 1 : messages.length,
    );
    if (cut < 2) return false;

    const own = await this.#settings.compressionModel?.();
    const model = own ? await fitModel(own, this.#signal) : main;
    const onUsage = (usage: Usage): void => this.charge('compression', model.name, usage);
    const summary = await summarise(messages.slice(0, cut), { model, signal: this.#signal, onUsage });
    const isKept = messages.slice(cut).some(({ role, content }) => role === 'user' && content === this.#request);
    const request = isKept || !this.#request ? undefined : clipMiddle(this.#request, contextLength / 2);
    this.#history.replaceStart(cut, summaryMessage(summary, request));
    this.#emit({ type: 'compaction', tokensBefore, tokensAfter: this.#history.tokens });
    return true;
  }

  #model(): Promise<FittedModel> {
    this.#fitted ??= fitModel(this.#settings.model, this.#signal);
    return this.#fitted;
  }

  async #loop(): Promise<AgentResult> {
    const { model, tools, maxTurns, tokenBudget = Infinity } = this.#settings;
    const toolNames = tools.list.flatMap(({ name, aliases = [] }) => [name, ...aliases]);
    let unfinished = '';
    let correction: string | undefined;
    let uselessReplies = 0;
    for (;;) {
      if (this.#signal.aborted) return this.#result('cancelled');
      if (this.#turns >= maxTurns) return { ...this.#result('limit_reached'), limit: 'turns' };
      if (tokensOf(this.usage) >= tokenBudget) return { ...this.#result('limit_reached'), limit: 'tokens' };
      if (correction) this.#history.add({ role: 'user', content: correction });

      const { message, cutShort } = await this.#askWithRoom();
      const isLast = message.toolCalls.length === 0;
      const useless = isLast && !cutShort ? whyUseless(message.content, unfinished, toolNames) : undefined;
      if (useless) {
        this.#history.add(message.content.trim() ? message : { role: 'assistant', content: NO_REPLY, toolCalls: [] });
        if (++uselessReplies === MAX_USELESS_REPLIES) throw noAnswerError(model.name, useless, uselessReplies);
        this.#emit({ type: 'retry', why: `${model.name} ${useless.what}. Asking again.` });
        correction = useless.correction;
        unfinished = '';
        continue;
      }
      if (!isLast) uselessReplies = 0;
      if (message.content || isLast) this.#answer = unfinished + message.content;
      // Some endpoints reject a history that holds an empty reply.
      if (message.content.trim() || !isLast) this.#history.add(message);
      else if (cutShort) throw usedAllOutput(model);
      if (isLast && !cutShort) return this.#result('completed');
      unfinished = isLast ? this.#answer : '';
      correction = isLast ? GO_ON : undefined;
      await this.#runCalls(message.toolCalls);
    }
  }

  async #askWithRoom(): Promise<ModelReply> {
    const model = await this.#model();
    if (this.#isNearlyFull(model)) await this.compact();
    // The configured length can be wrong, and so can the estimate.
    for (const share of [KEEP_RECENT, 0]) {
      try {
        return await this.#askWithin(model);
      } catch (error) {
        if (!(error instanceof ContextOverflowError) || !(await this.compact(share))) throw error;
      }
    }
    return this.#askWithin(model);
  }

  #isNearlyFull({ contextLength, served }: FittedModel): boolean {
    const { tokens, messages } = this.#history;
    if (tokens > COMPACT_AT * contextLength) return true;
    // Ollama will not say if the estimate was too low, so what it has not yet counted is taken at twice the estimate.
    const uncounted = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
    return served?.server === 'Ollama' && tokens + tokensIn(uncounted) > served.tokens;
  }

  /** Where the server's context is known, running out of it is an error here even if it is none to the server. */
  async #askWithin(model: FittedModel): Promise<ModelReply> {
    const { served, name } = model;
    if (!served) return this.#ask(model);
    if (this.#history.tokens >= served.tokens) throw outOfContext(served, name, this.#history.tokens);
    const reply = await this.#ask(model).catch((error: unknown) => {
      throw error instanceof ContextOverflowError ? outOfContext(served, name) : error;
    });
    const { inputTokens, outputTokens } = reply.usage;
    if (inputTokens + outputTokens < served.tokens) return reply;
    // To make room, the server has cut the prompt or the reply.
    this.#emit({ type: 'retry', why: `${name} ran out of context, so its reply is not used.` });
    throw outOfContext(served, name);
  }

  async #ask(model: Model): Promise<ModelReply> {
    const { system, tools } = this.#settings;
    let streamed = '';
    try {
      const reply = await model.complete({
        system,
        messages: this.#history.messages,
        tools: definitionsOf(tools),
        signal: this.#signal,
        onText: (text) => {
          streamed += text;
          this.#emit({ type: 'text', text });
        },
        onRetry: (why) => {
          streamed = '';
          this.#emit({ type: 'retry', why });
        },
      });
      this.#turns++;
      this.#history.measure(reply.usage.inputTokens);
      this.charge('main', model.name, reply.usage);
      return reply;
    } catch (error) {
      // The person has read it, and their next message may refer to it.
      if (this.#signal.aborted && streamed.trim()) {
        this.#answer = streamed;
        this.#history.add({ role: 'assistant', content: `${streamed}\n[Interrupted by the user.]`, toolCalls: [] });
      }
      throw error;
    }
  }

  /** One at a time, since a later call may depend on an earlier one, and only one prompt can be shown. */
  async #runCalls(calls: readonly ToolCall[]): Promise<void> {
    const { tools } = this.#settings;
    const model = await this.#model();
    for (const call of calls) {
      if (this.#signal.aborted) return this.#history.settleCalls(NOT_RUN);
      const outcome = await tools.call(call.name, call.arguments, {
        signal: this.#signal,
        // As characters, this is about a third of the context, shared between the calls.
        maxChars: Math.floor(model.contextLength / calls.length),
        onStart: async ({ mayChange, summary }) => {
          if (!this.#hasChanged && (await mayChange())) await this.#prepareForChange();
          this.#emit({ type: 'tool_start', call, summary });
        },
        onOutput: (text) => this.#onEvent?.({ type: 'tool_output', call, text }),
      });
      this.#history.addResult(call, outcome.content);
      this.#emit({ type: 'tool_result', call, ...outcome });
    }
  }

  async #prepareForChange(): Promise<void> {
    this.#hasChanged = true;
    try {
      await this.#settings.beforeFirstChange?.(this.#signal);
    } catch (error) {
      this.#history.settleCalls(NOT_RUN);
      throw error;
    }
  }

  #emit(event: AgentEvent): void {
    void this.#onEvent?.(event);
  }

  #result(status: AgentResult['status']): AgentResult {
    return { status, answer: this.#answer, turns: this.#turns, usage: this.usage };
  }
}

function usedAllOutput({ name }: Model): CordonError {
  return new CordonError(
    'MODEL',
    `${name} reached its output limit before it said anything. Raise the endpoint's limit, or lower the model's reasoning effort.`,
  );
}

/** A model as the loop uses it: its context is no larger than the server's, and its replies hold no reasoning. */
type FittedModel = Model & { served?: ServedContext | undefined };

async function fitModel(model: Model, signal: AbortSignal): Promise<FittedModel> {
  const served = await model.servedContext?.(signal);
  return {
    name: model.name,
    contextLength: Math.min(model.contextLength, served?.tokens ?? Infinity),
    complete: withoutInlineReasoning(model),
    served,
  };
}

/** `needed` is an estimate, where there is one. */
function outOfContext(served: ServedContext, model: string, needed?: number): ContextOverflowError {
  const size = needed === undefined ? 'more' : `about ${digits(needed)}`;
  return new ContextOverflowError(
    `The task is not finished: ${describeContext(served, model)}, and it needs ${size}. ${howToRaise(served)}`,
  );
}
