import { randomBytes } from 'node:crypto';
import type { ApprovalAnswer, ApprovalRequest } from '../../approval/types.ts';
import { CordonError } from '../../base/errors.ts';
import { approvalChoices, renderApproval } from '../shared/format/approval.ts';
import type { Adapter } from './adapter.ts';
import { withRetries } from './loops.ts';
import { splitMessage } from './split.ts';

const MAX_PIECES = 12;
const ROOM_FOR_OUTCOME = 64;
const EDIT_MS = 5000;
const LABELS: Record<ApprovalAnswer, string> = {
  once: 'Allow once',
  session: 'Session',
  always: 'Always',
  deny: 'Deny',
};

type Open = { user: string; labels: readonly string[]; settle(choice: number): void };

/** Questions with buttons. They are kept in memory alone, so no button outlives the process that asked. */
export class ButtonQuestions {
  readonly #adapter: Adapter;
  readonly #log: (text: string) => void;
  readonly #open = new Map<string, Open>();

  constructor(adapter: Adapter, log: (text: string) => void) {
    this.#adapter = adapter;
    this.#log = log;
  }

  async approve(user: string, request: ApprovalRequest): Promise<ApprovalAnswer> {
    const choices = approvalChoices(request);
    const labels = choices.map((choice) => LABELS[choice]);
    return choices[await this.#ask(user, renderApproval(request), labels, request.signal)] ?? 'deny';
  }

  async confirm(user: string, question: string, signal: AbortSignal): Promise<boolean> {
    return (await this.#ask(user, question, ['Yes', 'No'], signal)) === 0;
  }

  /** Gives what to tell the person who pressed. */
  press(user: string, data: string): string {
    const [, id = '', choice] = /^(\w+):(\d)$/.exec(data) ?? [];
    const question = this.#open.get(id);
    const label = question?.labels[Number(choice)];
    if (!question || label === undefined) return 'That question is no longer open.';
    if (question.user !== user) return 'That question is for somebody else.';
    this.#open.delete(id);
    question.settle(Number(choice));
    return label;
  }

  /** The index of the label that was pressed, or -1. The buttons come last, once all of the text has arrived. */
  async #ask(user: string, text: string, labels: readonly string[], signal: AbortSignal): Promise<number> {
    const pieces = splitMessage(text, this.#adapter.maxChars - ROOM_FOR_OUTCOME);
    if (pieces.length > MAX_PIECES) {
      throw new CordonError('TOO_LARGE', 'It is too long to show whole in a chat. Do it in smaller steps.');
    }
    const id = randomBytes(16).toString('hex');
    const buttons = labels.map((label, index) => ({ label, data: `${id}:${index}` }));
    const { promise: answered, expire } = this.#register(id, { user, labels });
    signal.addEventListener('abort', expire);
    try {
      let messageId = '';
      for (const [index, piece] of pieces.entries()) {
        const message = { text: piece, fixedWidth: true, buttons: index === pieces.length - 1 ? buttons : [] };
        messageId = await withRetries(() => this.#adapter.send(user, message, signal), signal, this.#log);
      }
      const choice = await answered;
      const outcome = {
        text: `${pieces.at(-1)}\n\nAnswer: ${labels[choice] ?? 'none, so it is refused'}`,
        fixedWidth: true,
      };
      // The buttons are dead whether or not this takes them away.
      this.#adapter.edit(user, messageId, outcome, AbortSignal.timeout(EDIT_MS)).catch(() => {});
      return choice;
    } catch (error) {
      if (signal.aborted) return -1;
      throw error;
    } finally {
      signal.removeEventListener('abort', expire);
      expire();
    }
  }

  #register(id: string, question: Omit<Open, 'settle'>): { promise: Promise<number>; expire(): void } {
    const promise = new Promise<number>((settle) => this.#open.set(id, { ...question, settle }));
    const expire = (): void => {
      this.#open.get(id)?.settle(-1);
      this.#open.delete(id);
    };
    return { promise, expire };
  }
}
