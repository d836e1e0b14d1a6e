import { Markdown, wrapTextWithAnsi } from '@earendil-works/pi-tui';
import { visibleLines } from '../../../base/text/format.ts';
import { accent, dim, MARKDOWN_THEME } from './style.ts';

/** Markdown's cost can grow with the square of the length, so a longer paragraph stays as it was written. */
const MAX_MARKDOWN_CHARS = 8000;
const LIST_ITEM = /^([-*+]|\d+[.)]) /;
const FENCE = /^\s*(`{3,}(?=[^`]*$)|~{3,})/;

/** As in `__init__.py`, `src/*.ts` and `a\.b`: Markdown would take these for its own, and drop them. */
const LITERAL = /[_\\]|\*+(?=\/|\.\w)|(?<=\/)\*+|(?<=\w)\*(?=\w)/g;
const MARKS = '_\\*';
const STAND_INS = '\uf8f0\uf8f1\uf8f2';

const swap = (text: string, from: string, to: string): string =>
  text.replace(/./gs, (char) => to[from.indexOf(char)] ?? char);

function prose(text: string, width: number): string[] {
  if (text.length > MAX_MARKDOWN_CHARS) return text.split('\n');
  try {
    const source = text.replace(LITERAL, (marks) => swap(marks, MARKS, STAND_INS));
    const drawn = new Markdown(source, 0, 0, MARKDOWN_THEME).render(width);
    const lines = drawn.map((line) => swap(line.trimEnd(), STAND_INS, MARKS));
    // A list of link definitions would vanish.
    return lines.some(Boolean) ? lines : text.split('\n');
  } catch {
    // Nested too deeply.
    return text.split('\n');
  }
}

/** A streamed answer, given out paragraph by paragraph. Code is never wrapped or indented, so that it can be copied. */
export class Answer {
  #paragraph: string[] = [];
  #line = '';
  #fence: string | undefined;
  #isAfterGap = true;

  /** Gives the lines that are now final. */
  add(text: string, width: number): string[] {
    const [first = '', ...rest] = text.split('\n');
    const lines = [this.#line + first, ...rest];
    this.#line = lines.pop() ?? '';
    return lines.flatMap((line) => this.#take(visibleLines(line.replace(/\r$/, '')), width));
  }

  end(width: number): string[] {
    return [...(this.#line ? this.add('\n', width) : []), ...this.#flush(width)];
  }

  /** The part that may still change. */
  preview(width: number): string[] {
    const text = [...this.#paragraph, visibleLines(this.#line.slice(-MAX_MARKDOWN_CHARS))].join('\n');
    if (!text.trim()) return [];
    if (this.#fence) return wrapTextWithAnsi(accent(text.replaceAll('\t', '    ')), width);
    return [...(this.#isAfterGap ? [''] : []), ...prose(text.slice(-MAX_MARKDOWN_CHARS), width)];
  }

  #take(line: string, width: number): string[] {
    const fence = FENCE.exec(line)?.[1];
    if (this.#fence) {
      if (!fence?.startsWith(this.#fence) || line.trim() !== fence) return [accent(line)];
      this.#fence = undefined;
      return [dim(line)];
    }
    if (line.trim() && !fence) {
      // Item by item, or the start of a long list would be out of sight until its end.
      const lines = LIST_ITEM.test(line) ? this.#flush(width) : [];
      this.#paragraph.push(line);
      return lines;
    }
    const lines = this.#flush(width);
    this.#fence = fence;
    if (fence) return [...lines, ...this.#afterGap([dim(line)])];
    this.#isAfterGap = true;
    return lines;
  }

  #flush(width: number): string[] {
    const text = this.#paragraph.splice(0).join('\n');
    return text ? this.#afterGap(prose(text, width)) : [];
  }

  #afterGap(lines: string[]): string[] {
    const gap = this.#isAfterGap ? [''] : [];
    this.#isAfterGap = false;
    return [...gap, ...lines];
  }
}
