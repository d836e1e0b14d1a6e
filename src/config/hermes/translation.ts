import { formatKey, isMapping, type KeyPath, leafPaths, type Mapping, startsWith, unique, valueAt } from '../plain.ts';

export type LeftOut = { what: string; why?: string };

/** A dotted key, or its parts when one of them is the user's own and may hold a dot. */
type Key = string | KeyPath;

const pathOf = (key: Key): KeyPath => (typeof key === 'string' ? key.split('.') : key);

/** Hermes writes every key that it has, with an empty value for those that are not set. */
export function isUnset(value: unknown): boolean {
  if (value === undefined || value === null || value === '') return true;
  return typeof value === 'object' && Object.keys(value).length === 0;
}

/** A Cordon config in the making, which knows where each value came from and what is left of the Hermes one. */
export class Translation {
  readonly config: Mapping = {};
  /** What will not work as it did. */
  readonly warnings: string[] = [];
  readonly #hermes: unknown;
  readonly #refused: LeftOut[] = [];
  readonly #used: KeyPath[] = [];
  readonly #origins: { to: KeyPath; from: KeyPath }[] = [];

  constructor(hermes: unknown) {
    this.#hermes = hermes;
  }

  peek(key: Key): unknown {
    const value = valueAt(this.#hermes, pathOf(key));
    return isUnset(value) ? undefined : value;
  }

  take(key: Key): unknown {
    const value = this.peek(key);
    if (value !== undefined) this.#used.push(pathOf(key));
    return value;
  }

  put(to: Key, value: unknown, from: Key): void {
    if (isUnset(value)) return;
    let section = this.config;
    for (const key of pathOf(to).slice(0, -1).map(String)) {
      const inner = valueAt(section, [key]);
      const next = isMapping(inner) ? inner : {};
      section[key] = next;
      section = next;
    }
    section[String(pathOf(to).at(-1))] = structuredClone(value);
    this.#origins.push({ to: pathOf(to), from: pathOf(from) });
  }

  copy(from: Key, to: Key = from, convert: (value: unknown) => unknown = (value) => value): void {
    const value = this.take(from);
    if (value !== undefined) this.put(to, convert(value), from);
  }

  /** As `copy`, for a limit. Hermes has many ways to say that there is none, and Cordon then keeps its default. */
  copyLimit(from: Key, to: Key = from, convert?: (value: unknown) => unknown): void {
    if (!/^(0|-1|none|unlimited|inf)$/i.test(String(this.peek(from)))) this.copy(from, to, convert);
  }

  drop(to: KeyPath): void {
    const section = valueAt(this.config, to.slice(0, -1));
    if (isMapping(section)) Reflect.deleteProperty(section, String(to.at(-1)));
  }

  refuse(what: string, why: string): void {
    this.#refused.push({ what, why });
  }

  /** The Hermes key that a Cordon key came from. */
  originOf(keyPath: KeyPath): KeyPath {
    const origin = this.#origins.findLast(({ to }) => startsWith(keyPath, to));
    return origin ? [...origin.from, ...keyPath.slice(origin.to.length)] : keyPath;
  }

  /** A section of which nothing was used is named once. */
  leftOut(): LeftOut[] {
    const stepsTo = (keyPath: KeyPath): string[] => keyPath.map((_, end) => formatKey(keyPath.slice(0, end + 1)));
    const used = new Set(this.#used.map(formatKey));
    // These two are never wholly unused, even when the file sets nothing in them that Cordon takes.
    const entered = new Set(['terminal', 'approvals', ...this.#used.flatMap(stepsTo)]);
    const unused = leafPaths(this.#hermes)
      .filter((leaf) => this.peek(leaf) !== undefined)
      .map(stepsTo)
      .filter((steps) => !steps.some((step) => used.has(step)))
      .flatMap((steps) => steps.find((step) => !entered.has(step)) ?? steps.slice(-1));
    return [...this.#refused, ...unique(unused).map((what) => ({ what }))];
  }
}
