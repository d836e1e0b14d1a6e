// The agent takes a user's message and calls a model and tools in turn until it has an answer. This file holds what
// lasts across messages. run.ts is the loop for one message, and open.ts builds an agent from a runtime, with its
// tools, prompt and stored conversation.

import { CordonError } from '../base/errors.ts';
import type { Message, Role, Usage } from '../model/types.ts';
import { estimateTokens } from '../model/usage.ts';
import { History } from './history.ts';
import { AgentRun, definitionsOf, type RunSettings } from './run.ts';
import { type Agent, type AgentEvent, addUsage, type MessageStore, NO_TOTALS, type SendOptions } from './types.ts';

type AgentSettings = RunSettings & {
  /** To go on from. A tool call among them that has no result is never run. */
  messages?: readonly Message[];
  messageStore?: MessageStore;
};

export function createAgent(settings: AgentSettings): Agent {
  const promptTokens = estimateTokens(settings.system + JSON.stringify(definitionsOf(settings.tools)));
  const history = new History(settings.messages ?? [], settings.messageStore, promptTokens);
  const closing = new AbortController();
  let usage = NO_TOTALS;
  let current: AgentRun | undefined;
  let settled: Promise<unknown> = Promise.resolve();

  async function exclusively<T>({ signal, onEvent }: SendOptions, work: (run: AgentRun) => Promise<T>): Promise<T> {
    if (closing.signal.aborted) throw new CordonError('CLOSED', 'The agent is closed. Open another.');
    if (current) throw new CordonError('CONFLICT', 'The agent is busy with a message. Wait for it, or cancel it.');
    const listening = new AbortController();
    // Thrown into a reply's stream, its error would pass for the endpoint's; left in a promise, it would end the process.
    const tell = async (event: AgentEvent): Promise<void> => onEvent?.(event);
    current = new AgentRun(settings, history, {
      signal: AbortSignal.any([closing.signal, listening.signal, ...(signal ? [signal] : [])]),
      onEvent(event) {
        if (event.type === 'usage') usage = addUsage(usage, event.role, event.usage);
        return tell(event).catch((error: unknown) => listening.abort(error));
      },
    });
    const done = work(current).finally(() => {
      current = undefined;
      listening.signal.throwIfAborted();
    });
    settled = Promise.allSettled([done]);
    return done;
  }

  return {
    get messages() {
      return history.messages;
    },
    get usage() {
      return usage;
    },
    async send(text, options = {}) {
      if (!text.trim()) throw new CordonError('INVALID_ARGUMENT', 'The task is empty. Say what the agent should do.');
      return exclusively(options, (run) => run.answer(text));
    },
    async compact(options = {}) {
      await exclusively(options, (run) => run.compact());
    },
    charge: (role: Role, model: string, spent: Usage) => current?.charge(role, model, spent),
    async close() {
      closing.abort();
      await settled;
      await settings.tools.close();
    },
  };
}
