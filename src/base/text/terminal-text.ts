// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these patterns describe a terminal's escape sequences
const SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;
const UNFINISHED = /(?:\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)|\r+)$/;
const CONTROLS = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;
/** A sequence that never ends must not hold all later output back. */
const LONGEST_SEQUENCE = 8192;

/** A move of the cursor parts words as a space or a line break would. */
const standIn = (sequence: string): string =>
  /^\x1b\[[\d;]*[HfEd]$/.test(sequence) ? '\r' : /^\x1b\[\d*[CG]$/.test(sequence) ? ' ' : '';

/** Turns what a program sends to a terminal into text, however the pieces cut its escape sequences. */
export class PlainText {
  #held = '';
  #atLineStart = true;

  add(piece: string): string {
    const text = this.#held + piece;
    this.#held = UNFINISHED.exec(text.slice(-LONGEST_SEQUENCE))?.[0] ?? '';
    const plain = text
      .slice(0, text.length - this.#held.length)
      .replace(SEQUENCE, standIn)
      .replace(CONTROLS, '')
      // A line that is drawn over, as by a progress bar, is followed by its next form.
      .replace(/\r+\n?/g, (breaks, at: number, whole: string) =>
        !breaks.endsWith('\n') && (at ? whole[at - 1] === '\n' : this.#atLineStart) ? '' : '\n',
      );
    if (plain) this.#atLineStart = plain.endsWith('\n');
    return plain;
  }
}
