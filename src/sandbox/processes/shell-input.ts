import { parse } from 'unbash';
import { CordonError } from '../../base/errors.ts';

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
