export const MAX_BYTES = 2 * 1024 * 1024;
const MAX_DEPTH = 40;
const MAX_REPEATS = 100_000;

/** The command is past a limit, and the walk stops. */
export class TooComplex extends Error {}

const tooDeep = (): TooComplex => new TooComplex(`it is nested more than ${MAX_DEPTH} levels deep`);
const tooFar = (): TooComplex => new TooComplex('its loops, functions, wrappers or braces expand too far');

/**
 * Keeps the time of one walk linear. Characters are cheap, and are allowed in proportion to the text. The steps that
 * loops, functions and braces add are dear, and have a fixed limit, so that a long comment or heredoc buys no more.
 */
export class Budget {
  readonly #maxCharacters: number;
  readonly #walked = new Set<object>();
  #characters = 0;
  #repeats = 0;
  #isRepeating = false;
  #depth = 0;

  constructor(textLength: number) {
    this.#maxCharacters = 1_000_000 + 24 * textLength;
  }

  /** One step, which handles so many characters. */
  spend(characters: number): void {
    this.#characters += characters;
    if (this.#characters > this.#maxCharacters) throw tooFar();
    if (this.#isRepeating) this.repeat(1);
  }

  /** Steps that the text does not spell out. */
  repeat(steps: number): void {
    this.#repeats += steps;
    if (this.#repeats > MAX_REPEATS) throw tooFar();
  }

  /** From the second time that a node is walked, every step in it is a repeat. */
  visit<T>(node: object, walk: () => T): T {
    if (this.#isRepeating) return walk();
    this.#isRepeating = this.#walked.has(node);
    this.#walked.add(node);
    const result = walk();
    this.#isRepeating = false;
    return result;
  }

  /** So much has been spent that the ways through the rest should be followed as one. */
  get isStrained(): boolean {
    return this.#characters > 500_000 || this.#repeats > MAX_REPEATS / 2;
  }

  /** The parser scans a substitution again at each level, so a deep pile of them is refused before it starts. */
  checkNesting(text: string): void {
    let depth = 0;
    for (const [token] of text.length > 1000 ? text.matchAll(/\$[({]|[)}]/g) : []) {
      depth = token[0] === '$' ? depth + 1 : Math.max(0, depth - 1);
      if (depth > 5 * MAX_DEPTH) throw tooDeep();
    }
  }

  nested<T>(work: () => T): T {
    if (++this.#depth > MAX_DEPTH) throw tooDeep();
    const result = work();
    this.#depth--;
    return result;
  }
}
