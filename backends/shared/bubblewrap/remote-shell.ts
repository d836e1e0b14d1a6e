import { randomBytes } from 'node:crypto';
import { CordonError } from '../../../src/base/errors.ts';
import { Countdown } from '../../../src/base/waiting.ts';
import type { Channel } from '../../contract.ts';

const ANSWER_LIMIT_MS = 60_000;
const MAX_ANSWER_CHARACTERS = 64 * 1024 * 1024;

type Waiter = { resolve(output: string | undefined): void; reject(error: Error): void };

/** Questions for a held `sh`, answered in order. Those asked together cost one round trip. */
export class RemoteShell {
  readonly #channel: Channel;
  readonly #marker = randomBytes(12).toString('hex');
  readonly #waiting: Waiter[] = [];
  #pieces: string[] = [];
  #size = 0;
  /** The end of what has arrived, held back because it may be the start of a marker. */
  #tail = '';
  #deadline: Countdown | undefined;
  #lost: CordonError | undefined;

  constructor(channel: Channel) {
    this.#channel = channel;
    for (const stream of [channel.stdin, channel.stdout, channel.stderr]) stream.on('error', () => {});
    channel.stderr.resume();
    channel.stdout.setEncoding('utf8').on('data', (text: string) => this.#receive(text));
    void channel.closed.then((cause) => this.#lose(cause ?? 'the link ended'));
  }

  get alive(): boolean {
    return !this.#lost;
  }

  /** The script's output, or undefined when it fails. */
  ask(script: string): Promise<string | undefined> {
    if (this.#lost) return Promise.reject(this.#lost);
    const { stdin } = this.#channel;
    stdin.cork();
    stdin.write(`{ ${script}\n} </dev/null 2>/dev/null && printf +${this.#marker} || printf !${this.#marker}\n`);
    setImmediate(() => stdin.uncork());
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ resolve, reject }) === 1) this.#resetDeadline();
    });
  }

  /** Lets the shell run its exit trap, and waits for that. */
  async close(): Promise<void> {
    const timer = setTimeout(() => this.#channel.destroy(), ANSWER_LIMIT_MS);
    this.#channel.stdin.end();
    await this.#channel.closed;
    clearTimeout(timer);
  }

  #receive(text: string): void {
    const answers = (this.#tail + text).split(this.#marker);
    const rest = answers.pop() ?? '';
    for (const answer of answers) {
      const whole = this.#pieces.join('') + answer;
      this.#pieces = [];
      this.#size = 0;
      this.#waiting.shift()?.resolve(whole.endsWith('+') ? whole.slice(0, -1) : undefined);
    }
    this.#tail = rest.slice(-this.#marker.length);
    this.#pieces.push(rest.slice(0, -this.#marker.length));
    this.#size += rest.length;
    if (this.#size > MAX_ANSWER_CHARACTERS) this.#lose('it sent too much');
    else if (answers.length > 0) this.#resetDeadline();
  }

  #resetDeadline(): void {
    this.#deadline?.cancel();
    if (this.#waiting.length === 0) return;
    this.#deadline = new Countdown(ANSWER_LIMIT_MS, () => this.#lose('it did not answer within a minute'));
  }

  #lose(why: string): void {
    this.#deadline?.cancel();
    this.#lost ??= new CordonError('BACKEND_UNREACHABLE', `Lost the machine that the sandbox is on: ${why}.`);
    this.#channel.destroy();
    for (const { reject } of this.#waiting.splice(0)) reject(this.#lost);
  }
}
