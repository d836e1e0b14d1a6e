import type { Function as FunctionNode } from 'unbash';
import { NUMBER, UNKNOWN, withoutPlaceholders } from '../placeholders.ts';

/** A scalar is an array of one. */
type Variable = { values: readonly string[]; exported: boolean };

/** One way that the shell may stand at some point of a command. Never changed in place. */
export type WalkState = {
  cwd: string;
  inherited: Readonly<Record<string, string>>;
  variables: ReadonlyMap<string, Variable>;
  /** From `$0`. Undefined when only run time will tell. */
  args: readonly string[] | undefined;
  functions: ReadonlyMap<string, FunctionNode>;
  folderStack: readonly string[];
  exitsOnError: boolean;
  /** This is how the shell stands if the `cd` to this folder failed and nothing checked. */
  failedCd?: string | undefined;
};

/** How the shell may stand after a command that succeeded, and after one that failed. */
export type WalkOutcome = { ok: WalkState[]; failed: WalkState[] };

const MAX_STATES = 8;
const MAX_VARIABLES = 128;
const NUMERIC = /^([$!?#]|RANDOM|SRANDOM|BASHPID|PPID|E?UID|SECONDS|EPOCHSECONDS|LINENO)$/;
const NOTHING = new Map<never, never>();

export function newShell(cwd: string, inherited: WalkState['inherited'], args?: readonly string[]): WalkState {
  return { cwd, inherited, variables: NOTHING, args, functions: NOTHING, folderStack: [], exitsOnError: false };
}

/** A shell that this one starts: it gets the exported variables, and no functions. */
export function childShell(state: WalkState, args: readonly string[] | undefined): WalkState {
  const variables = new Map([...state.variables].filter(([, variable]) => variable.exported));
  return { ...newShell(state.cwd, state.inherited, args), variables, failedCd: state.failedCd };
}

export const either = (states: WalkState[]): WalkOutcome => ({ ok: states, failed: states });

export function valuesOf(state: WalkState, name: string): readonly string[] {
  const set = state.variables.get(name);
  if (set) return set.values;
  if (name === 'PWD') return [state.cwd];
  if (name === '@' || name === '*') return state.args?.slice(1) ?? [UNKNOWN];
  if (/^\d+$/.test(name)) return [state.args ? (state.args[Number(name)] ?? '') : UNKNOWN];
  if (NUMERIC.test(name)) return [NUMBER];
  return [Object.hasOwn(state.inherited, name) ? withoutPlaceholders(state.inherited[name] ?? '') : UNKNOWN];
}

export const scalarOf = (state: WalkState, name: string): string => valuesOf(state, name)[0] ?? '';

export function assign(state: WalkState, name: string, values: readonly string[], exports = false): WalkState {
  const old = state.variables.get(name);
  const exported = exports || (old?.exported ?? Object.hasOwn(state.inherited, name));
  if (old?.exported === exported && sameValues(old.values, values)) return state;
  const variables = new Map(state.variables).set(name, { values, exported });
  if (variables.size > MAX_VARIABLES) {
    // Forgetting the oldest makes it unknown, and keeps each assignment cheap.
    for (const oldest of variables.keys()) {
      if (!Object.hasOwn(state.inherited, oldest) && oldest !== 'PATH' && variables.delete(oldest)) break;
    }
  }
  return { ...state, variables };
}

function sameValues(a: readonly string[], b: readonly string[]): boolean {
  return a === b || (a.length === b.length && a.every((value, index) => value === b[index]));
}

/** One state that stands for both: whatever differs becomes unknown. */
export function blend(a: WalkState, b: WalkState): WalkState {
  let blended = a;
  if (a.variables !== b.variables) {
    for (const name of new Set([...a.variables.keys(), ...b.variables.keys()])) {
      if (!sameValues(valuesOf(a, name), valuesOf(b, name))) blended = assign(blended, name, [UNKNOWN]);
    }
  }
  if (a.cwd !== b.cwd) blended = { ...blended, cwd: UNKNOWN };
  if (a.args !== b.args && a.args) blended = { ...blended, args: undefined };
  if (a.exitsOnError && !b.exitsOnError) blended = { ...blended, exitsOnError: false };
  if (a.functions !== b.functions) {
    blended = { ...blended, functions: new Map([...a.functions].filter(([name, it]) => b.functions.get(name) === it)) };
  }
  return blended;
}

export function asOne(states: WalkState[]): WalkState[] {
  const [first, ...others] = states.filter((state) => !state.failedCd);
  return first ? [others.reduce(blend, first)] : states.slice(0, 1);
}

/** Joins the states of two branches, and keeps their number small so that time stays linear. */
export function union(a: WalkState[], b: WalkState[]): WalkState[] {
  if (a === b || b.length === 0) return a;
  const all = [...new Set([...a, ...b])];
  while (all.length > MAX_STATES) {
    const doubtful = all.findIndex((state) => state.failedCd);
    if (doubtful >= 0) all.splice(doubtful, 1);
    else all.push(blend(all.pop() as WalkState, all.pop() as WalkState));
  }
  return all;
}
