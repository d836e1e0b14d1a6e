import { parse } from 'unbash';
import { CordonError } from '../../base/errors.ts';
import type { SessionState } from '../../shell/state.ts';
import type { InternalSandbox } from '../sandbox.ts';
import type { CallOptions } from '../types.ts';
import type { Inbox } from './inbox.ts';

/** Ctrl-C, Ctrl-D, Ctrl-Z and Ctrl-\ put no text on the line. */
const SIGNAL_KEYS = ['\x03', '\x04', '\x1a', '\x1c'];
const EDITING_KEY = /[^\P{Cc}\n]/u;
const FROM_HISTORY = /(?<![\\$]|\$\{)![^\s=("]|^\^/m;
/** A terminal cuts a longer line short, and the rest would run as something else. */
const LONGEST_LINE = 1000;
const MAX_HELD = 1024 * 1024;
const PROBE = 'cordon_next';

const refusal = (why: string): CordonError => new CordonError('INVALID_ARGUMENT', `Nothing was sent: ${why}`);

/** Whether a shell would run this now, and not wait for the rest of a quote, a loop or a heredoc. */
function isComplete(text: string): boolean {
  if (!text.endsWith('\n')) return false;
  try {
    const { errors, commands } = parse(`${text}${PROBE}\n`);
    if (errors?.length) return errors.some(({ message }) => message.startsWith('unexpected'));
    return commands.at(-1)?.pos === text.length;
  } catch {
    // Too deeply nested to read, which the policy will say.
    return true;
  }
}

/**
 * Keeps back what is typed to a shell until it makes whole commands. The shell never holds part of one, so what is
 * judged is all that runs.
 */
export class ShellInput {
  readonly #onTerminal: boolean;
  #held = '';

  constructor(onTerminal: boolean) {
    this.#onTerminal = onTerminal;
  }

  get held(): string {
    return this.#held;
  }

  /** `script` is ready to be judged, and `key` needs no judging. Neither means that more must come. */
  add(data: string): { script?: string; key?: string } {
    if (SIGNAL_KEYS.includes(data)) {
      this.#held = '';
      return this.#onTerminal ? { key: data } : {};
    }
    const text = this.#held + data.replace(/\r\n?/g, '\n');
    this.#check(text);
    this.#held = isComplete(text) ? '' : text;
    return this.#held || !text ? {} : { script: text };
  }

  /** What is left when the input ends, which a shell would still try to run. */
  flush(): string {
    const text = this.#held;
    this.#held = '';
    return text && !text.endsWith('\n') ? `${text}\n` : text;
  }

  #check(text: string): void {
    const instead = 'Put it in a script file, or run it as a command of its own.';
    if (text.length > MAX_HELD) throw refusal(`a command for a background shell may be 1 MiB at most. ${instead}`);
    if (EDITING_KEY.test(text)) {
      throw refusal(
        'a shell may take tabs, arrows and other control keys for editing, and then runs something other than what ' +
          'was judged. Send plain lines. Ctrl-C, Ctrl-D, Ctrl-Z and Ctrl-\\ may each be sent alone.',
      );
    }
    if (!this.#onTerminal) return;
    if (FROM_HISTORY.test(text))
      throw refusal(`on a terminal, a shell replaces \`!word\` and \`^word\` with earlier commands. ${instead}`);
    if (text.split('\n').some((line) => Buffer.byteLength(line) > LONGEST_LINE))
      throw refusal(`a terminal may cut a line of over ${LONGEST_LINE} bytes short. ${instead}`);
  }
}

export type KeyboardParts = {
  sandbox: InternalSandbox;
  inbox: Inbox;
  onTerminal: boolean;
  /** The state that the process began in. */
  state: SessionState;
  /** The process's own command, if it is a shell that takes commands from its input. */
  shell: string | undefined;
  /** A person let it leave the confinement. */
  isOutside: boolean;
};

const MAX_WAITING = 8 * 1024 * 1024;

/** Takes input for one process through the gate: all of it is recorded, and a shell's is judged as a command. */
export class Keyboard {
  readonly #parts: KeyboardParts;
  readonly #lines: ShellInput | undefined;
  /** What the shell has run, which decides the folder and the variables of its next command. */
  #earlier: string;
  #turn: Promise<unknown> = Promise.resolve();
  #midLine = false;
  #closed = false;

  constructor(parts: KeyboardParts) {
    this.#parts = parts;
    this.#lines = parts.shell === undefined ? undefined : new ShellInput(parts.onTerminal);
    this.#earlier = `${parts.shell}\n`;
  }

  get isShell(): boolean {
    return this.#lines !== undefined;
  }

  /** Resolves to the text that is kept back until it makes a whole command. */
  type(data: string, call: CallOptions): Promise<string> {
    return this.#inTurn(async () => {
      if (this.#closed) throw new CordonError('INVALID_ARGUMENT', "Nothing was sent: the process's input is closed.");
      if (this.#parts.inbox.waitingBytes + data.length > MAX_WAITING) {
        throw new CordonError(
          'TOO_LARGE',
          'Nothing was sent: at most 8 MiB of input can wait for a process to read it.',
        );
      }
      const { script, key } = this.#lines?.add(data) ?? { key: data };
      if (script) await this.#send(script, true, call);
      if (key) await this.#send(key, false, call);
      return this.#lines?.held ?? '';
    });
  }

  close(call: CallOptions): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#closed) return;
      const rest = this.#lines?.flush();
      if (rest) await this.#send(rest, true, call);
      // A terminal has no end, only Ctrl-D on an empty line. In the middle of one, Ctrl-D sends that line.
      if (this.#parts.onTerminal) return this.#parts.inbox.push(this.#midLine ? '\x04\x04' : '\x04');
      this.#closed = true;
      this.#parts.inbox.end();
    });
  }

  #send(text: string, isCommand: boolean, { signal, tool = 'process' }: CallOptions): Promise<void> {
    const { sandbox, inbox, state, isOutside } = this.#parts;
    const action = isCommand
      ? { kind: 'command' as const, script: text, earlier: this.#earlier }
      : { kind: 'files' as const, reads: [], writes: [] };
    // The approval covered one command, so each command typed to such a shell needs its own.
    const unconfined = isCommand && isOutside ? { reason: 'It is typed to a shell that runs unconfined.' } : undefined;
    const operation = { tool, signal, state, action, command: text, unconfined };
    return sandbox.runAuthorized(operation, async (_, cancel) => {
      if (cancel.aborted) throw new CordonError('CANCELLED', 'Cancelled.');
      if (isCommand) this.#earlier += text;
      this.#midLine = !/[\r\n]$/.test(text);
      inbox.push(text);
    });
  }

  /** Input keeps its order, although one piece may wait for an approval. */
  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }
}
