import { setTimeout as sleep } from 'node:timers/promises';
import { CURSOR_MARKER, Input, wrapTextWithAnsi } from '@earendil-works/pi-tui';
import type { Dialogue } from '../prompt-terminal.ts';
import type { ChatScreen } from './screen.ts';
import { bold, wrapped, yellow } from './style.ts';

/** A question waits until the keyboard has been still this long, so that the end of a sentence cannot answer it. */
const QUIET_MS = 700;
/** Time enough for keys that were already on their way. */
const LEAST_WAIT_MS = 100;

type Open = { question: string; secret: boolean; input: Input };

/** Approvals, confirmations and passwords, asked one at a time in place of the editor. */
export class TerminalQuestions {
  readonly #screen: ChatScreen;
  #open: Open | undefined;
  #lastKey = Number.NEGATIVE_INFINITY;
  #last: Promise<unknown> = Promise.resolve();

  constructor(screen: ChatScreen) {
    this.#screen = screen;
  }

  /** Hears every key. False when no question is open to take it. */
  press(key: string): boolean {
    const open = this.#open;
    if (!open) {
      this.#lastKey = performance.now();
      return false;
    }
    if (open.secret || !key.startsWith('\x1b[200~')) open.input.handleInput(key);
    return true;
  }

  /** Undefined when no question is open. */
  render(width: number): string[] | undefined {
    if (!this.#open) return undefined;
    const { question, secret, input } = this.#open;
    return [
      ...wrapTextWithAnsi(bold(question), width),
      ...(secret ? [`> ${CURSOR_MARKER}(not shown)`] : input.render(width)),
    ];
  }

  /** Undefined when the signal aborts first. */
  ask<Answer>(dialogue: Dialogue<Answer> & { signal: AbortSignal }): Promise<Answer | undefined> {
    const answer = this.#last.then(async () => {
      do await sleep(LEAST_WAIT_MS);
      while (performance.now() - this.#lastKey < QUIET_MS && !dialogue.signal.aborted);
      return dialogue.signal.aborted ? undefined : this.#hold(dialogue);
    });
    this.#last = answer;
    return answer;
  }

  #hold<Answer>(dialogue: Dialogue<Answer> & { signal: AbortSignal }): Promise<Answer | undefined> {
    const { intro = '', secret = false, accept, signal } = dialogue;
    const question = dialogue.question.trimEnd();
    const input = new Input();
    input.focused = true;
    this.#open = { question, secret, input };
    // A quoted command or diff gets no line break that it does not have.
    const fitted = (line: string): string[] => (line.startsWith('  | ') ? [line] : wrapped(line, this.#screen.width));
    // Printed and not drawn, so that all of it is there to read however long it is.
    this.#screen.print(['', ...(intro.trim() ? intro.trim().split('\n').flatMap(fitted).map(yellow) : [])]);
    return new Promise((resolve) => {
      const finish = (answer: Answer | undefined, shown: string): void => {
        signal.removeEventListener('abort', giveUp);
        this.#open = undefined;
        this.#screen.print([`${question} ${shown}`]);
        resolve(answer);
      };
      const giveUp = (): void => finish(undefined, '(not answered)');
      signal.addEventListener('abort', giveUp);
      input.onSubmit = (line) => {
        input.setValue('');
        const answer = accept(line);
        if (answer !== undefined) finish(answer, secret ? '' : bold(String(answer)));
      };
    });
  }
}
