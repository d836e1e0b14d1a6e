import data from '../../../policies/programs/variables.yaml';
import type { Recorder, WalkContext } from './recorder.ts';
import { assign, type WalkState } from './state.ts';

const lists = data as Record<
  'run_code' | 'name_a_helper' | 'harmless_helpers' | 'hold_options' | 'loading_flags',
  string
>;
const anyOf = (list: string): RegExp => new RegExp(`^(${list.trim().replace(/\s+/g, '|').replaceAll('*', '.*')})$`);
const RUNS_CODE = anyOf(lists.run_code);
const NAMES_A_HELPER = anyOf(lists.name_a_helper);
const HARMLESS_HELPER = anyOf(lists.harmless_helpers);
const HOLDS_OPTIONS = anyOf(lists.hold_options);
const LOADING_FLAG = anyOf(lists.loading_flags);

/** Whether a pager or editor setting names a plain, well-known one, as `GIT_EDITOR=true` does. */
export function isHarmlessHelper(command: string): boolean {
  const [program = '', ...args] = command.trim().split(/\s+/);
  return program === '' || (HARMLESS_HELPER.test(program) && args.every((arg) => /^-[\w-]+$/.test(arg)));
}

function runsCode(name: string, value: string): boolean {
  if (NAMES_A_HELPER.test(name)) return !isHarmlessHelper(value);
  if (HOLDS_OPTIONS.test(name)) return value.split(/\s+/).some((word) => LOADING_FLAG.test(word));
  // `set -x` expands PS4 before each command.
  return name === 'PS4' ? /\$\(|`/.test(value) : RUNS_CODE.test(name) && value !== '';
}

export function setVariable(
  recorder: Recorder,
  context: WalkContext,
  name: string,
  values: readonly string[],
  exports = false,
): WalkState {
  recorder.budget.spend(context.state.variables.size / 4);
  if (runsCode(name, values.join(' '))) {
    recorder.notice({ ...context, by: undefined }, 'opaque', `${name}, which makes other programs run code`);
  }
  return assign(context.state, name, values, exports);
}
