import { appendFileSync, closeSync, openSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import { messageOf } from '../../base/errors.ts';
import { createMasker } from '../../base/secrets/masker.ts';
import { findValues, maskSpans, spellingsOf } from '../../base/secrets/values.ts';
import { inert } from './report/text.ts';

const MAX_LINE = 16 * 1024;
const MAX_LOG = 32 * 1024 * 1024;
const TAIL = 16 * 1024;
// biome-ignore lint/suspicious/noControlCharactersInRegex: colours, cursor moves, titles and links are to be dropped
const TERMINAL_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)/g;

/** The values to hide, and a function that hides them in a whole text. */
export type JobSecrets = { values: readonly string[]; mask(text: string): string };

export function secretsFrom(given: readonly string[]): JobSecrets {
  // Secrets are often stored with a line end that programs then strip.
  const values = [...new Set(given.map((value) => value.trim()).filter(Boolean))];
  const spellings = values.flatMap(spellingsOf);
  return { values, mask: (text) => maskSpans(text, findValues(text, spellings)) };
}

/** One stream of a command's output. Awaiting `write` holds the command back while the reader is behind. */
type Outlet = { write(bytes: Uint8Array): Promise<void>; end(): Promise<void> };

type LogOptions = { secrets: JobSecrets; file?: string | undefined; show(lines: string[]): Promise<void> };

/** All that a job prints passes through here, and leaves as whole lines that are masked and inert. */
export class JobLog {
  readonly #options: LogOptions;
  #file: string | undefined;
  #descriptor: number | undefined;
  #length = 0;
  #tail = '';

  constructor(options: LogOptions) {
    this.#options = options;
    this.#file = options.file;
  }

  /** The last lines. */
  get tail(): string {
    return this.#tail.length > TAIL
      ? this.#tail
          .slice(-TAIL)
          .replace(/^.*\n(?=.)/, '')
          .toWellFormed()
      : this.#tail;
  }

  /** Cordon's own words, which may quote the job's. */
  say(text: string): Promise<void> {
    return this.#pass(this.#clean(this.#options.secrets.mask(text.trimEnd()).replace(/\r\n?/g, '\n')));
  }

  outlet(): Outlet {
    const masker = createMasker(this.#options.secrets.values);
    const decoder = new StringDecoder();
    let held = '';
    let afterReturn = false;
    const take = async (piece: string): Promise<void> => {
      if (!piece) return;
      // A progress bar's carriage return ends a line too, so that no text can hide another.
      held += (afterReturn ? piece.replace(/^\n/, '') : piece).replace(/\r+\n?/g, '\n');
      afterReturn = piece.endsWith('\r');
      const end = held.lastIndexOf('\n');
      const isOverlong = held.length - end > MAX_LINE;
      if (end < 0 && !isOverlong) return;
      const whole = isOverlong ? held : held.slice(0, end);
      held = isOverlong ? '' : held.slice(end + 1);
      await this.#output(whole);
    };
    return {
      write: (bytes) => take(decoder.write(masker.push(bytes))),
      end: async () => {
        await take(decoder.end(masker.end()));
        if (held) await take('\n');
      },
    };
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
    this.#file = undefined;
  }

  /** Masked again, since taking out colours can put a secret together. */
  #clean(text: string): string {
    return inert(this.#options.secrets.mask(text.replace(TERMINAL_SEQUENCE, '')));
  }

  async #output(text: string): Promise<void> {
    const clean = this.#clean(text);
    if (this.#length > MAX_LOG) return this.#remember(clean);
    // Each line also costs its prefix.
    this.#length += clean.length + 16 * clean.split('\n').length;
    await this.#pass(clean);
    if (this.#length > MAX_LOG) await this.say('The log is over 32 MiB. Of the rest, only the end is kept.');
  }

  #remember(text: string): void {
    this.#tail = `${this.#tail}${text}\n`.slice(-2 * TAIL);
  }

  async #pass(text: string): Promise<void> {
    this.#remember(text);
    const shown = this.#options.show(text.split('\n'));
    try {
      if (this.#file !== undefined) {
        // Exclusive, so that no link is followed.
        this.#descriptor ??= openSync(this.#file, 'wx');
        appendFileSync(this.#descriptor, `${text}\n`);
      }
    } catch (error) {
      this.close();
      await this.say(`Cannot write ${this.#options.file}: ${messageOf(error)}`);
    }
    await shown;
  }
}
