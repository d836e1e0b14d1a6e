// Shows a CI run in the terminal or the CI log while it goes on. summary.ts and junit.ts report the finished run, and
// text.ts has the labels and escaping that all three share.

import { once } from 'node:events';
import { shorten, visible } from '../../../base/text/format.ts';
import { paint } from '../../shared/format/paint.ts';
import type { JobResult } from '../result.ts';
import { stopwatch } from '../step-context.ts';
import { COLOURS, inert, statusLabel, tallyOf, timeOf } from './text.ts';

/** Who watches a run. */
export type RunListener = {
  planned(names: readonly string[]): void;
  /** What a job is doing now. The first call means that it has started. */
  activity(name: string, text: string): void;
  /** They are inert already. */
  lines(name: string, lines: readonly string[]): Promise<void>;
  finished(result: JobResult): void;
};

const PREFIX_COLOURS = ['cyan', 'magenta', 'blue', 'yellow', 'green'] as const;
const REDRAW_MS = 250;
/** A row that wrapped would spoil the count of rows to erase, and no count of characters gives their width. */
const unwrapped = (text: string): string => `\x1b[?7l${text}\x1b[?7h`;

/** Prints the jobs' lines, each after its job's name. On a terminal, what is running stays in view below them. */
export class Display implements RunListener {
  readonly #stream: NodeJS.WriteStream;
  readonly #prefixes = new Map<string, string>();
  readonly #running = new Map<string, { text: string; elapsed(): number }>();
  readonly #results: JobResult[] = [];
  #timer: NodeJS.Timeout | undefined;
  #drained: Promise<unknown> | undefined;
  #rowsShown = 0;

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
  }

  planned(names: readonly string[]): void {
    for (const [index, name] of names.entries()) {
      const colour = PREFIX_COLOURS[index % PREFIX_COLOURS.length] ?? 'cyan';
      this.#prefixes.set(name, paint(colour, `[${name}]`, this.#stream));
    }
    if (this.#stream.isTTY && process.env.TERM !== 'dumb') this.#timer = setInterval(() => this.#print(''), REDRAW_MS);
  }

  activity(name: string, text: string): void {
    this.#running.set(name, { text, elapsed: this.#running.get(name)?.elapsed ?? stopwatch() });
  }

  async lines(name: string, lines: readonly string[]): Promise<void> {
    if (this.#print(lines.map((line) => `${this.#prefixes.get(name)} ${line}\n`).join(''))) return;
    const forget = (): void => {
      this.#drained = undefined;
    };
    // A reader that has gone cancels the run, whose jobs must still get as far as removing their sandboxes.
    this.#drained ??= once(this.#stream, 'drain').then(forget, forget);
    await this.#drained;
  }

  finished(result: JobResult): void {
    const { name, status, why, backend, durationMs } = result;
    this.#running.delete(name);
    this.#results.push(result);
    const word = paint(COLOURS[status], statusLabel(status), this.#stream);
    // The log of a job that ran has its reason.
    const rest = backend === null ? inert(`: ${visible(why ?? '')}`) : ` (${timeOf(durationMs)})`;
    this.#print(`${this.#prefixes.get(name)} ${word}${rest}\n`);
  }

  /** About the run as a whole. It goes to stderr. */
  notice(text: string): void {
    this.#stream.write(this.#erasure());
    process.stderr.write(`${paint('dim', 'cordon:', process.stderr)} ${inert(text)}\n`);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#print('');
  }

  #erasure(): string {
    const rows = this.#rowsShown;
    this.#rowsShown = 0;
    // First the cursor's own row, where ^C is echoed. Row by row, since tmux saves a screen that is cleared at once.
    return rows > 0 ? `\r\x1b[2K${'\x1b[A\x1b[2K'.repeat(rows)}` : '';
  }

  #print(text: string): boolean {
    const erasure = this.#erasure();
    const rows = this.#timer ? this.#progress() : [];
    this.#rowsShown = rows.length;
    const all = erasure + text + (rows.length > 0 ? unwrapped(`${rows.join('\n')}\n`) : '');
    return !all || this.#stream.write(all);
  }

  #progress(): string[] {
    const room = Math.max(0, Math.min(12, Math.floor((this.#stream.rows || 24) / 2) - 2));
    const shown = [...this.#running].slice(0, room);
    const width = Math.max(0, ...shown.map(([name]) => name.length));
    const waiting = this.#prefixes.size - this.#results.length - this.#running.size;
    const counts = [`${this.#running.size} running`, ...(waiting > 0 ? [`${waiting} waiting`] : [])];
    const fitted = (row: string): string => shorten(inert(visible(row)), (this.#stream.columns || 80) - 1);
    return [
      '',
      ...shown.map(([name, { text, elapsed }]) => {
        const time = timeOf(Math.floor(elapsed() / 1000) * 1000);
        return fitted(`  ${name.padEnd(width)}  ${time.padStart(6)}  ${shorten(text, 300)}`);
      }),
      paint('bold', fitted([...counts, ...tallyOf(this.#results)].join(', ')), this.#stream),
    ];
  }
}
