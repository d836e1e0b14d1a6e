/** Flags as the tables write them: `-r -R --recursive`, or a list. */
export type FlagList = string | readonly string[] | undefined;

export type Syntax = {
  /** Flags that take a value. */
  values?: FlagList;
  /** Flags that take a value before the subcommand. Giving these says that no other flag there takes one. */
  global_values?: FlagList;
  /** Flags whose value, if any, is attached, as in `sed -i.bak`. */
  optional_values?: FlagList;
  /** Flags end after this many operands, since the rest is another command. */
  stopsAfter?: number;
};

const lists = new Map<string, string[]>();

export function itemsOf(list: FlagList): readonly string[] {
  if (typeof list !== 'string') return list ?? [];
  let words = lists.get(list);
  if (!words) {
    words = list.split(/\s+/).filter(Boolean);
    lists.set(list, words);
  }
  return words;
}

/** GNU programs and git take any unambiguous start of a long flag. */
const abbreviates = (given: string, flag: string): boolean =>
  given.length > 2 && given[1] === '-' && flag.startsWith(given) && flag[given.length] !== '-';

/** A program's arguments, read so that the order and spelling of flags do not matter. */
export class Arguments {
  readonly operands: string[] = [];
  /** The operands that follow a flag which might have been meant to take them. */
  readonly doubtful = new Set<number>();
  /** What follows the operands that `stopsAfter` counts. */
  readonly rest: string[] = [];
  /** How many operands come before `--`, if it is there. */
  dashesAt: number | undefined;
  readonly #flags: [flag: string, value: string | undefined][] = [];

  constructor(args: readonly string[], syntax: Syntax = {}) {
    const optional = itemsOf(syntax.optional_values);
    let afterFlag = false;
    for (let at = 0; at < args.length; at++) {
      const arg = args[at] as string;
      const isGlobal = syntax.global_values !== undefined && this.operands.length === 0;
      const valued = itemsOf(isGlobal ? syntax.global_values : syntax.values);
      if (arg === '--' && this.dashesAt === undefined) this.dashesAt = this.operands.length;
      else if (arg[0] !== '-' || arg === '-' || this.dashesAt !== undefined) {
        if (this.operands.length === syntax.stopsAfter) {
          this.rest = args.slice(at);
          break;
        }
        if (afterFlag && syntax.global_values === undefined) this.doubtful.add(this.operands.length);
        this.operands.push(arg);
      } else {
        const wants = this.#readFlag(arg, valued, optional);
        if (wants) this.#flags.push([wants, args[++at]]);
        afterFlag = !wants && !arg.includes('=');
        continue;
      }
      afterFlag = false;
    }
  }

  /** Returns the flag that takes the next argument, if one does. */
  #readFlag(arg: string, valued: readonly string[], optional: readonly string[]): string | undefined {
    const equals = arg.indexOf('=');
    const name = equals < 0 ? arg : arg.slice(0, equals);
    const value = equals < 0 ? undefined : arg.slice(equals + 1);
    if (arg[1] === '-' || (name.length > 2 && valued.includes(name))) {
      const takes = valued.includes(name) || (name.length > 5 && valued.some((flag) => abbreviates(name, flag)));
      if (takes && value === undefined) return name;
      this.#flags.push([name, value]);
      return undefined;
    }
    // It may be one long flag with a single dash, or several short ones.
    if (name.length > 2) this.#flags.push([name, value]);
    for (let at = 1; at < Math.min(arg.length, 32); at++) {
      const flag = `-${arg[at]}`;
      const takes = valued.includes(flag);
      if (takes && at === arg.length - 1) return flag;
      if (takes || optional.includes(flag)) {
        this.#flags.push([flag, arg.slice(at + 1)]);
        break;
      }
      this.#flags.push([flag, undefined]);
    }
    return undefined;
  }

  has(list: FlagList): boolean {
    const wanted = itemsOf(list);
    return this.#flags.some(([given]) => wanted.some((flag) => given === flag || abbreviates(given, flag)));
  }

  values(list: FlagList): string[] {
    const wanted = itemsOf(list);
    const found: string[] = [];
    for (const [given, value] of this.#flags) {
      if (value !== undefined && wanted.some((flag) => given === flag || abbreviates(given, flag))) found.push(value);
    }
    return found;
  }

  value(list: FlagList): string | undefined {
    return this.values(list).at(-1);
  }
}
