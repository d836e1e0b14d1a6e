export type Lines = { text: string; first: number; total: number };

const countBreaks = (text: string): number => text.split('\n').length - 1;

/** The newest output of a process, in bounded memory, with a mark for how far it has been read. */
export class Log {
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
