/** Never ends in half of a surrogate pair, which some endpoints reject. */
export function startOf(text: string, length: number): string {
  return text.length <= length ? text : text.slice(0, length).replace(/[\ud800-\udbff]$/, '');
}

function endOf(text: string, length: number): string {
  return text.length <= length ? text : text.slice(text.length - length).replace(/^[\udc00-\udfff]/, '');
}

/** The start and the end of a text that arrives in pieces, in bounded memory. */
export class HeadAndTail {
  /** Of everything that was added. */
  length = 0;
  readonly #half: number;
  #head = '';
  #tail = '';

  constructor(limit: number) {
    this.#half = Math.ceil(limit / 2);
  }

  add(text: string): void {
    this.length += text.length;
    const forHead = this.#tail ? '' : startOf(text, this.#half - this.#head.length);
    this.#head += forHead;
    this.#tail += text.slice(forHead.length);
    if (this.#tail.length > 2 * this.#half) this.#tail = endOf(this.#tail, this.#half);
  }

  toString(): string {
    const tail = endOf(this.#tail, 2 * this.#half - this.#head.length);
    const omitted = this.length - this.#head.length - tail.length;
    return omitted > 0 ? `${this.#head}\n[... ${omitted} characters left out ...]\n${tail}` : this.#head + tail;
  }
}

export function clipMiddle(text: string, limit: number): string {
  const clipped = new HeadAndTail(limit);
  clipped.add(text);
  return clipped.toString();
}

export const LINE_CUT = '[... line cut ...]';

export function clipLine(line: string, limit: number): string {
  return line.length <= limit ? line : startOf(line, limit) + LINE_CUT;
}
