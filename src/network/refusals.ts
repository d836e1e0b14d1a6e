import type { RefusedHost } from '../../backends/contract.ts';

const MOST_KEPT = 100;

/** Refusals until they are taken. Repeats count once, and a flood cannot use up memory. */
export class Refusals {
  readonly #kept = new Map<string, RefusedHost>();
  #leftOut = 0;

  add(refusal: RefusedHost): void {
    const key = `${refusal.host} ${refusal.why}`;
    if (this.#kept.size < MOST_KEPT || this.#kept.has(key)) this.#kept.set(key, refusal);
    else this.#leftOut += 1;
  }

  take(): RefusedHost[] {
    const taken = [...this.#kept.values()];
    if (this.#leftOut > 0) {
      taken.push({ host: 'other hosts', why: `${this.#leftOut} more were refused, and only ${MOST_KEPT} are named.` });
    }
    this.#kept.clear();
    this.#leftOut = 0;
    return taken;
  }
}
