import { diffArrays } from 'diff';
import { MAX_EDIT_LENGTH } from '../../../base/text/diff.ts';

/** The lines of a text, each cut out when it is asked for: as strings, they would take several times its memory. */
export class LineIndex {
  readonly length: number;
  readonly #text: string;
  readonly #starts: Uint32Array;

  constructor(text: string) {
    const next = (start: number): number => text.indexOf('\n', start) + 1 || text.length + 1;
    let count = 0;
    for (let start = 0; start < text.length; start = next(start)) count++;
    this.length = count;
    this.#text = text;
    this.#starts = new Uint32Array(count + 1);
    for (let line = 0; line < count; line++) this.#starts[line + 1] = next(this.startOf(line));
  }

  /** An offset in the text. Past the last line, it is counted as if that line had a line end. */
  startOf(line: number): number {
    return this.#starts[Math.min(line, this.length)] ?? 0;
  }

  at(line: number): string {
    return line < this.length ? this.#text.slice(this.startOf(line), this.startOf(line + 1) - 1) : '';
  }

  slice(start: number, end: number): string[] {
    return Array.from({ length: Math.min(end, this.length) - start }, (_, index) => this.at(start + index));
  }

  /** The first line from `from` on that passes, or -1. */
  findIndex(passes: (text: string) => boolean, from = 0): number {
    for (let line = from; line < this.length; line++) if (passes(this.at(line))) return line;
    return -1;
  }
}

/** A run of lines, `oldCount` from `oldStart`, and the lines that take their place. */
type LineRun = { same: boolean; oldStart: number; oldCount: number; lines: string[] };

/** How one list of lines became another: runs that stayed and runs that changed, in order. */
export function align(before: string[], after: string[]): LineRun[] {
  const changes = diffArrays(before, after, { maxEditLength: MAX_EDIT_LENGTH });
  if (!changes) return [{ same: false, oldStart: 0, oldCount: before.length, lines: after }];
  const runs: LineRun[] = [];
  let position = 0;
  for (const { added, removed, value } of changes) {
    const same = !added && !removed;
    let run = runs.at(-1);
    if (!run || same || run.same) {
      run = { same, oldStart: position, oldCount: 0, lines: [] };
      runs.push(run);
    }
    if (!removed) run.lines = run.lines.concat(value);
    if (!added) run.oldCount += value.length;
    position = run.oldStart + run.oldCount;
  }
  return runs;
}
