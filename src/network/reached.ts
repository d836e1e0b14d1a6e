import { steadyMs } from '../base/waiting.ts';

const MAX_KEPT = 1000;

/** The hosts that were let through, each with the last time. Reading takes nothing, since commands run side by side. */
export class Reached {
  readonly #times = new Map<string, number>();

  add(address: string): void {
    this.#times.delete(address);
    this.#times.set(address, steadyMs());
    const [oldest = ''] = this.#times.keys();
    if (this.#times.size > MAX_KEPT) this.#times.delete(oldest);
  }

  since(time: number): string[] {
    return [...this.#times].flatMap(([address, last]) => (last >= time ? address : []));
  }
}
