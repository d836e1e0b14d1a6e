import { type LiveConversation, openConversation } from '../../agent/conversations/live.ts';
import { type Scheduling, scheduleTool } from '../../agent/schedules/open.ts';
import type { AgentResult } from '../../agent/types.ts';
import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import { clipLine } from '../../base/text/clip.ts';
import { LONGEST_TIMER_MS } from '../../base/waiting.ts';
import type { LoadOptions } from '../../config/settings.ts';
import type { Runtime } from '../../runtime/index.ts';
import type { SlashRegistry } from '../shared/slash/registry.ts';
import type { Adapter } from './adapter.ts';
import type { Mailbox, QueuedMessage, Reply } from './mailbox.ts';
import type { ButtonQuestions } from './questions.ts';

export type ChatParts = {
  runtime: Runtime;
  load: LoadOptions;
  scheduling: Scheduling;
  adapter: Adapter;
  mailbox: Mailbox;
  questions: ButtonQuestions;
  commands: SlashRegistry;
  log(text: string): void;
  /** Aborts when the gateway stops serving the platform. */
  signal: AbortSignal;
};

const TYPING_MS = 4500;
const INSTRUCTIONS =
  'The user is writing from a messaging app. Your answer is shown as plain text, so use no Markdown, and keep it short.';

export const plain = (text: string): Reply => ({ text, fixedWidth: false });

export function interrupted({ text }: QueuedMessage): Reply {
  return plain(
    `The gateway stopped while working on this:\n\n${clipLine(text, 300)}\n\n` +
      'It may be partly done, and is not run again. Write again to go on.',
  );
}

function answerOf({ status, limit, answer }: AgentResult): string {
  if (status === 'completed') return answer.trim() || 'Done, with nothing to say.';
  return `${answer}\n\nStopped at the limit on ${limit}. Write again to go on.`.trimStart();
}

/** One user's conversation. It answers their messages one at a time, in order. */
export class GatewayChat {
  readonly #user: string;
  readonly #parts: ChatParts;
  #conversation: LiveConversation | undefined;
  #queue: Promise<void> = Promise.resolve();
  #turn: AbortController | undefined;

  constructor(user: string, parts: ChatParts) {
    this.#user = user;
    this.#parts = parts;
  }

  take(queued: QueuedMessage): void {
    this.#queue = this.#queue.then(() => this.#answer(queued)).catch(this.#report);
  }

  /** False when nothing was running. */
  stop(): boolean {
    this.#turn?.abort();
    return this.#turn !== undefined;
  }

  /** Call it once the signal has aborted. Messages that have not begun stay in the store, for the next start. */
  async close(): Promise<void> {
    await this.#queue;
    await this.#conversation?.close().catch(this.#report);
  }

  readonly #report = (error: unknown): void => this.#parts.log(messageOf(error));

  async #answer(queued: QueuedMessage): Promise<void> {
    const { mailbox, adapter, signal: closing } = this.#parts;
    if (closing.aborted || !mailbox.begin(queued)) return;
    const turn = new AbortController();
    const stop = (): void => turn.abort();
    this.#turn = turn;
    closing.addEventListener('abort', stop);
    const showTyping = (): void => void adapter.showTyping(this.#user, turn.signal).catch(() => {});
    const typing = setInterval(showTyping, TYPING_MS);
    showTyping();
    const reply = await this.#replyTo(queued.text, turn.signal).catch((error) =>
      turn.signal.aborted ? undefined : plain(messageOf(error)),
    );
    clearInterval(typing);
    closing.removeEventListener('abort', stop);
    this.#turn = undefined;
    this.#remember();
    mailbox.finish(queued, reply ?? (closing.aborted ? interrupted(queued) : plain('Stopped.')));
  }

  /** Undefined when it was cancelled. */
  async #replyTo(text: string, signal: AbortSignal): Promise<Reply | undefined> {
    const { commands, questions, runtime } = this.#parts;
    this.#conversation ??= await this.#open();
    const conversation = this.#conversation;
    const confirm = (question: string): Promise<boolean> => {
      const expiry = new AbortController();
      const timer = setTimeout(() => expiry.abort(), Math.min(runtime.settings.approvals.timeoutMs, LONGEST_TIMER_MS));
      const either = AbortSignal.any([signal, expiry.signal]);
      return questions.confirm(this.#user, question, either).finally(() => clearTimeout(timer));
    };
    const reply = await commands.run(text, { conversation, signal, confirm });
    if ('text' in reply) return { text: reply.text, fixedWidth: reply.layout !== undefined };
    const result = await conversation.send(reply.prompt, {
      signal,
      // Before anything is done, so that a restart finds the conversation that did it.
      onEvent: ({ type }) => (type === 'tool_start' ? this.#remember() : undefined),
    });
    return result.status === 'cancelled' ? undefined : plain(answerOf(result));
  }

  /** A backend chosen with /backend is kept: a restart must not move the work out of it unnoticed. */
  #remember(): void {
    if (!this.#conversation) return;
    const { id = null, runtime } = this.#conversation;
    const { name } = runtime.settings.backend;
    const backend = name === this.#parts.runtime.settings.backend.name ? null : name;
    this.#parts.mailbox.saveChat(this.#user, { conversation: id, backend });
  }

  async #open(): Promise<LiveConversation> {
    const { runtime, load, scheduling, adapter, mailbox, questions, log } = this.#parts;
    const user = this.#user;
    const saved = mailbox.chatOf(user);
    try {
      return await openConversation({
        ...load,
        frontEnd: 'gateway',
        instructions: INSTRUCTIONS,
        resume: saved.conversation ?? undefined,
        backend: saved.backend ?? load.backend,
        tools: [scheduleTool(runtime, `${adapter.name}:${user}`, scheduling)],
        onApproval: (request) => questions.approve(user, request),
        onNotice(text) {
          log(text);
          if (!runtime.settings.notices.includes(text)) mailbox.post(user, plain(`Note: ${text}`));
        },
      });
    } catch (error) {
      // Without this, not even /new or /backend could get past what was saved.
      if (saved.conversation && codeOf(error) === 'NOT_FOUND') {
        mailbox.saveChat(user, { ...saved, conversation: null });
        return this.#open();
      }
      if (!saved.backend || codeOf(error) !== 'CONFIG') throw error;
      mailbox.saveChat(user, { ...saved, backend: null });
      const next = `Your next message runs on ${runtime.settings.backend.name}, not ${saved.backend}.`;
      throw new CordonError('CONFIG', `${messageOf(error)}\n${next}`);
    }
  }
}
