import { setTimeout as delay } from 'node:timers/promises';
import { CordonError, messageOf } from '../../base/errors.ts';
import { LOST } from '../../base/exit-codes.ts';
import { createMasker, type Masker } from '../../base/secrets/masker.ts';
import { PlainText } from '../../base/text/terminal-text.ts';
import { LONGEST_TIMER_MS } from '../../base/waiting.ts';
import { folderFrom } from '../command-input.ts';
import type { InternalSandbox } from '../sandbox.ts';
import type { CallOptions, ExecOptions, ExecResult, OutputChunk } from '../types.ts';
import { Inbox } from './inbox.ts';
import { Keyboard } from './keyboard.ts';
import { Pty } from './pty.ts';
import { VirtualTerminal } from './screen.ts';
import { CANNOT_NEST, NESTING_ADVICE } from './worker.ts';

type Lines = { text: string; first: number; total: number };

const countBreaks = (text: string): number => text.split('\n').length - 1;

/** The newest output of a process, in bounded memory, with a mark for how far it has been read. */
class Log {
  readonly #limit: number;
  #text = '';
  /** Negative once unread output has been dropped. */
  #read = 0;
  #droppedLines = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  add(text: string): void {
    this.#text += text;
    // Trimming copies the text, so it waits until there is much to trim.
    if (this.#text.length <= 2 * this.#limit) return;
    const cut = this.#whole(this.#text.length - this.#limit);
    this.#droppedLines += countBreaks(this.#text.slice(0, cut));
    this.#text = this.#text.slice(cut);
    this.#read -= cut;
  }

  /** What has come since the last call. Of more than `most` characters it gives the newest, and counts the rest. */
  take(most = Number.POSITIVE_INFINITY): { output: string; skipped: number } {
    const from = this.#whole(Math.max(this.#read, this.#text.length - most, 0));
    const skipped = from - this.#read;
    this.#read = this.#text.length;
    return { output: this.#text.slice(from), skipped };
  }

  /** Lines count from 0 and keep their numbers when older ones go. Without an offset it gives the last ones. */
  lines(offset: number | undefined, limit: number): Lines {
    const kept = this.#text.match(/[^\n]*\n|[^\n]+/g) ?? [];
    const from = Math.max(0, offset === undefined ? kept.length - limit : offset - this.#droppedLines);
    return {
      text: kept.slice(from, from + limit).join(''),
      first: this.#droppedLines + from,
      total: this.#droppedLines + kept.length,
    };
  }

  /** Moves a position out of the middle of a surrogate pair. */
  #whole(position: number): number {
    return /[\udc00-\udfff]/.test(this.#text.charAt(position)) ? position + 1 : position;
  }
}

export type StartOptions = CallOptions &
  Pick<ExecOptions, 'cwd' | 'env' | 'timeoutMs' | 'unconfined'> & { pty?: boolean };
export type ProcessEnding = Pick<ExecResult, 'status' | 'exitCode'>;

/** `output` is what came since the last report. `skipped` counts the characters before it that were left out. */
export type Report = {
  ending: ProcessEnding | undefined;
  output: string;
  skipped: number;
  screen: string | undefined;
  notices: string[];
};

const PTY_SIZE = { columns: 120, rows: 40 };
const LOG_CHARS = 1024 * 1024;
/** Programs that read keys take an Enter that comes with the text for part of a paste. */
const BEFORE_ENTER_MS = 200;
const MAX_UNREAD_ANSWERS = 4096;
const RECENT_CHARS = 100;

/** One command that runs beside others, with its output kept and its input open. */
export class BackgroundProcess {
  readonly id: string;
  readonly command: string;
  readonly startedAt = Date.now();
  readonly #sandbox: InternalSandbox;
  readonly #log = new Log(LOG_CHARS);
  readonly #inbox = new Inbox();
  readonly #stop = new AbortController();
  readonly #notices: string[] = [];
  readonly #waiters = new Set<() => void>();
  #pty: Pty | undefined;
  #screen: VirtualTerminal | undefined;
  readonly #plain = new PlainText();
  #masker: Masker | undefined;
  /** The end of the output, for a message that comes in two pieces. */
  #recent = '';
  #toldOfNesting = false;
  #keyboard: Keyboard | undefined;
  #ending: ProcessEnding | undefined;

  constructor(sandbox: InternalSandbox, id: string, command: string) {
    this.#sandbox = sandbox;
    this.id = id;
    this.command = command;
  }

  /** Undefined while it runs. */
  get ending(): ProcessEnding | undefined {
    return this.#ending;
  }

  /** Resolves once it runs, or to the result of a command that was refused. `signal` cancels only the start. */
  async launch({ pty, signal, ...options }: StartOptions): Promise<ExecResult | undefined> {
    if (pty) {
      this.#pty = new Pty(PTY_SIZE);
      this.#screen = await VirtualTerminal.open(PTY_SIZE, (answer) => this.#answerTerminalQuery(answer));
    }
    const cancel = (): void => this.#stop.abort();
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    const { state, info } = this.#sandbox;
    const env = { ...(pty && { TERM: 'xterm-256color' }), ...options.env };
    const cwd = folderFrom(state.cwd, info.home, options.cwd ?? '.');
    const began = { cwd, variables: new Map([...state.variables, ...Object.entries(env)]) };
    const result = this.#sandbox.exec(this.command, {
      ...options,
      env,
      timeoutMs: options.timeoutMs ?? Number.POSITIVE_INFINITY,
      background: true,
      signal: this.#stop.signal,
      stdin: this.#inbox,
      onOutput: (chunk) => this.#record(chunk),
      mergeOutput: true,
      pty: this.#pty,
      workers: this.#sandbox.workers,
      onStart: ({ script, readsCommands, enforced, secrets, notices }) => {
        this.#notices.push(...notices);
        if (secrets.length) this.#masker = createMasker(secrets);
        this.#keyboard = new Keyboard({
          sandbox: this.#sandbox,
          inbox: this.#inbox,
          onTerminal: !!pty,
          state: began,
          shell: readsCommands ? script : undefined,
          isOutside: info.enforced.filesystem && !enforced.filesystem,
        });
      },
    });
    const ended = result.then(
      (done) => this.#end(done, done.notices),
      (error: unknown) => this.#end(LOST, [messageOf(error)]),
    );
    try {
      const early = await Promise.race([this.#pty?.ready ?? this.#inbox.opened, result]);
      if (early) await ended;
      return early && (!this.#keyboard || early.status === 'cancelled') ? early : undefined;
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  /** Gives each piece of output once. Of more than `most` characters it gives the newest. */
  poll(most?: number): Report {
    const notices = this.#notices.splice(0);
    return { ending: this.#ending, ...this.#log.take(most), screen: this.#screen?.text, notices };
  }

  /** The kept output by lines, whatever has been polled. */
  log(offset: number | undefined, limit: number): Lines {
    return this.#log.lines(offset, limit);
  }

  /** Resolves to undefined if the time or the signal comes first. The process then goes on. */
  wait({ timeoutMs, signal }: { timeoutMs?: number; signal?: AbortSignal } = {}): Promise<ProcessEnding | undefined> {
    if (this.#ending || signal?.aborted) return Promise.resolve(this.#ending);
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', wake);
        this.#waiters.delete(wake);
        resolve(this.#ending);
      };
      const timer = timeoutMs !== undefined && timeoutMs <= LONGEST_TIMER_MS ? setTimeout(wake, timeoutMs) : undefined;
      signal?.addEventListener('abort', wake);
      this.#waiters.add(wake);
    });
  }

  /**
   * Rejects with `BLOCKED` if the process is a shell and the input a command that may not run. Resolves to the text
   * that is kept back from a shell until it makes a whole command.
   */
  async write(data: string, call: CallOptions = {}): Promise<string> {
    return this.#input().type(data, call);
  }

  /** As `write`, and then Enter. */
  async submit(data: string, call: CallOptions = {}): Promise<string> {
    if (!this.#pty || this.#input().isShell) return this.write(`${data}\n`, call);
    if (data) await this.write(data, call).then(() => delay(BEFORE_ENTER_MS));
    return this.#ending ? '' : this.write('\r', call);
  }

  async closeInput(call: CallOptions = {}): Promise<void> {
    if (!this.#ending) await this.#input().close(call);
  }

  /** Resolves when the process and all that it started are gone. Harmless once it has ended. */
  async kill(): Promise<void> {
    this.#stop.abort();
    await this.wait();
  }

  #input(): Keyboard {
    if (this.#keyboard && !this.#ending) return this.#keyboard;
    throw new CordonError('INVALID_ARGUMENT', `Nothing was sent: the process ${this.id} has ended.`);
  }

  #record(chunk: OutputChunk): Promise<void> | undefined {
    if (this.#pty?.hears(chunk)) return undefined;
    return this.#keep(this.#masker?.push(Buffer.from(chunk.text)).toString() ?? chunk.text);
  }

  #keep(text: string): Promise<void> | undefined {
    const plain = this.#pty ? this.#plain.add(text) : text;
    this.#log.add(plain);
    const recent = this.#recent + plain;
    this.#recent = recent.slice(-RECENT_CHARS);
    if (CANNOT_NEST.test(recent) && !this.#toldOfNesting) {
      this.#toldOfNesting = true;
      this.#notices.push(NESTING_ADVICE);
    }
    return this.#screen?.draw(text);
  }

  /** On a shell's line, an answer would be text that nobody judged. */
  #answerTerminalQuery(answer: string): void {
    if (!this.#keyboard?.isShell && this.#inbox.waitingBytes < MAX_UNREAD_ANSWERS) this.#inbox.push(answer);
  }

  #end({ status, exitCode }: ProcessEnding, notices: string[]): void {
    this.#inbox.end();
    this.#log.add(this.#masker?.end().toString() ?? '');
    this.#notices.push(...notices);
    this.#ending = { status, exitCode };
    for (const wake of this.#waiters) wake();
  }
}
