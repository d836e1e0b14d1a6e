import type { RefusedHost } from '../../backends/contract.ts';

const MAX_NAMED = 100;

/** Refusals until they are taken. Repeats count once, and a flood cannot use up memory. */
export class Refusals {
  readonly #refusals = new Map<string, RefusedHost>();
  #leftOut = 0;

  add(refusal: RefusedHost): void {
    const key = `${refusal.host} ${refusal.why}`;
    if (this.#refusals.size < MAX_NAMED || this.#refusals.has(key)) this.#refusals.set(key, refusal);
    else this.#leftOut += 1;
  }

  take(): RefusedHost[] {
    const taken = [...this.#refusals.values()];
    if (this.#leftOut > 0) {
      taken.push({ host: 'other hosts', why: `${this.#leftOut} more were refused, and only ${MAX_NAMED} are named.` });
    }
    this.#refusals.clear();
    this.#leftOut = 0;
    return taken;
  }
}
