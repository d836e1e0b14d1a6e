import { absolute, normalise } from '../paths/path.ts';
import { isLiteral, isUnknown, UNKNOWN } from '../placeholders.ts';
import type { WalkContext, Walker } from './recorder.ts';
import { assign, either, scalarOf, valuesOf, type WalkOutcome, type WalkState } from './state.ts';
import { setVariable } from './variables.ts';

/** The builtins that change the shell's state or run shell text in it. */
type Builtin = (args: string[], context: WalkContext, walker: Walker) => WalkOutcome;

const MAX_CDPATH = 6;
const NOWHERE: WalkOutcome = { ok: [], failed: [] };
const operandsOf = (args: string[]): string[] => args.filter((arg) => !/^[-+]./.test(arg));

/** The folders that `cd` tries, in order. */
function candidatesFor(target: string, state: WalkState): string[] {
  const isSet = state.variables.has('CDPATH') || Object.hasOwn(state.inherited, 'CDPATH');
  const searched = isSet && !/^(\/|\.\.?(\/|$))/.test(target) ? scalarOf(state, 'CDPATH').split(':') : [];
  const folders = searched.length > MAX_CDPATH ? [UNKNOWN] : searched;
  const written = [...folders.map((folder) => absolute(state.cwd, folder || '.')), state.cwd];
  return [...new Set(written)].map((folder) => absolute(folder, target));
}

function moveTo(
  target: string,
  { state }: WalkContext,
  { recorder }: Walker,
  folderStack = state.folderStack,
): WalkOutcome {
  const candidates = candidatesFor(target, state);
  recorder.budget.spend(candidates.join('').length);
  const folders = [...new Set(candidates.map(normalise))];
  const cwd = folders.at(-1) ?? UNKNOWN;
  if (folders.length === 1 && cwd === state.cwd && folderStack === state.folderStack)
    return { ok: [state], failed: [] };
  const variables = new Map(assign(state, 'OLDPWD', [state.cwd]).variables);
  variables.delete('PWD');
  const ok = folders.map((folder, index): WalkState => {
    const before = folders[index - 1];
    const failedCd = state.failedCd ?? (before && isLiteral(before) ? before : undefined);
    return { ...state, cwd: folder, variables, folderStack, failedCd };
  });
  const certain = state.failedCd || !isLiteral(cwd) || recorder.isFolder(cwd);
  return { ok, failed: certain ? [] : [{ ...state, failedCd: cwd }] };
}

const cd: Builtin = (args, context, walker) => {
  const [target = scalarOf(context.state, 'HOME'), ...extra] = operandsOf(args);
  const moved = moveTo(target === '-' ? scalarOf(context.state, 'OLDPWD') : target, context, walker);
  // Bash refuses a second operand and stays, where other shells ignore it.
  return extra.length ? { ...moved, failed: [context.state] } : moved;
};

const pushd: Builtin = (args, context, walker) => {
  const { cwd, folderStack } = context.state;
  const [target] = operandsOf(args);
  if (args.includes('-n')) return either([{ ...context.state, folderStack: [UNKNOWN, ...folderStack.slice(0, 16)] }]);
  if (target !== undefined) return moveTo(target, context, walker, [cwd, ...folderStack.slice(0, 16)]);
  // With no folder it swaps the top two, or with `+N` or `-N` turns the whole stack.
  const all = [cwd, ...folderStack];
  const turn = args.find((arg) => /^[-+]\d+$/.test(arg));
  const at = turn === undefined ? 1 : turn[0] === '+' ? Number(turn) : all.length - 1 + Number(turn);
  const top = all[at];
  if (top === undefined) return either([context.state]);
  return moveTo(top, context, walker, turn ? [...all.slice(at + 1), ...all.slice(0, at)] : all.toSpliced(1, 1));
};

/** `hash -p` and `enable -f` make a name run something else. */
const renaming =
  (flag: string): Builtin =>
  (args, context, { recorder }) => {
    if (args.some((arg) => arg[0] === '-' && arg.includes(flag)))
      recorder.notice(context, 'opaque', 'a name that is made to run another program');
    return either([context.state]);
  };

const declare =
  (alwaysExports: boolean): Builtin =>
  (args, context, walker) => {
    const flags = args.filter((arg) => arg[0] === '-').join('');
    let { state } = context;
    for (const arg of operandsOf(args)) {
      const exportedFunction = flags.includes('f') && state.functions.get(arg);
      // Any shell that starts later may call it, with any arguments.
      if (exportedFunction && !context.scope.calls.has(arg)) {
        const calls = new Map(context.scope.calls).set(arg, context.scope.forks);
        walker.node(exportedFunction.body, [{ ...state, args: undefined }], { ...context.scope, calls });
      }
      const [, name, value] = /^(\w+)(?:\+?=(.*))?$/s.exec(arg) ?? [];
      if (/^\w+\[.*(\$\(|`)/.test(arg))
        walker.recorder.notice(context, 'opaque', 'a command inside an array subscript');
      if (!name || flags.includes('f')) continue;
      const exports = alwaysExports || flags.includes('x');
      if (value === undefined) state = exports ? assign(state, name, valuesOf(state, name), true) : state;
      else if (!alwaysExports && flags.includes('n')) state = assign(assign(state, name, [UNKNOWN]), value, [UNKNOWN]);
      else
        state = setVariable(
          walker.recorder,
          { ...context, state },
          name,
          [/[lui]/.test(flags) ? UNKNOWN : value],
          exports,
        );
    }
    return either([state]);
  };

const read: Builtin = (args, context, { recorder }) => {
  const names = args.filter(
    (arg, index) => /^[A-Za-z_]\w*$/.test(arg) && !/^-\w*[dnNptu]$/.test(args[index - 1] ?? ''),
  );
  const listed = context.scope.input.names;
  const value = names.length === 1 && listed?.length === 1 ? listed : [UNKNOWN];
  const given = (values: string[]): WalkState =>
    names.reduce((state, name) => setVariable(recorder, { ...context, state }, name, values), context.state);
  // Only the first `read` gets the word, so the variable may still be anything.
  const word = names.length === 1 ? /^(\S{1,4096})\n?$/.exec(context.scope.input.text ?? '')?.[1] : undefined;
  return either(word ? [given(value), given([word])] : [given(value)]);
};

const source: Builtin = (args, context, walker) => {
  const path = args[0] ?? '';
  const content = walker.recorder.content(context, path);
  if (path === UNKNOWN) walker.recorder.notice(context, 'opaque', 'a script whose name exists only at run time');
  if (content?.own) walker.recorder.readsCommands = true;
  if (content?.fetched) walker.recorder.notice(context, 'run-download', path);
  else if (content) return walker.text(content.text ?? UNKNOWN, context);
  return either([context.state]);
};

const set: Builtin = (args, { state }) => {
  let next: WalkState = state;
  for (const [index, arg] of args.entries()) {
    if (args[index - 1]?.endsWith('o'))
      next = arg === 'errexit' ? { ...next, exitsOnError: args[index - 1]?.[0] === '-' } : next;
    else if (arg === '--' || !/^[-+]/.test(arg)) {
      const given = args.slice(arg === '--' ? index + 1 : index);
      return either([{ ...next, args: given.some(isUnknown) ? undefined : [scalarOf(state, '0'), ...given] }]);
    } else if (arg.includes('e')) next = { ...next, exitsOnError: arg[0] === '-' };
  }
  return { ok: [next], failed: [] };
};

const leave =
  (where: 'leftLoop' | 'returned'): Builtin =>
  (_, { state, scope }) => {
    scope[where]?.push(state);
    return scope[where] ? NOWHERE : either([state]);
  };

export const BUILTINS: ReadonlyMap<string, Builtin> = new Map<string, Builtin>([
  ['cd', cd],
  ['pushd', pushd],
  ['hash', renaming('p')],
  ['enable', renaming('f')],
  [
    'popd',
    (_, context, walker) => {
      const [top = context.state.cwd, ...rest] = context.state.folderStack;
      return { ok: moveTo(top, context, walker, rest).ok, failed: [] };
    },
  ],
  ['export', declare(true)],
  ['declare', declare(false)],
  ['typeset', declare(false)],
  ['local', declare(false)],
  ['readonly', declare(false)],
  ['read', read],
  ['mapfile', read],
  ['readarray', read],
  ['getopts', (args, context, walker) => read([args[1] ?? '', 'OPTARG'], context, walker)],
  [
    'unset',
    (args, { state }) => {
      const names = operandsOf(args);
      const functions = new Map([...state.functions].filter(([name]) => !names.includes(name)));
      if (args.includes('-f')) return either([{ ...state, functions }]);
      return either([
        names.reduce<WalkState>((it, name) => assign(it, name, [name === 'IFS' ? ' \t\n' : '']), {
          ...state,
          functions,
        }),
      ]);
    },
  ],
  ['set', set],
  [
    'shift',
    ([count = '1'], { state }) => {
      const args = /^\d+$/.test(count) ? state.args?.toSpliced(1, Number(count)) : undefined;
      return either([{ ...state, args }]);
    },
  ],
  ['eval', (args, context, walker) => walker.text(args.slice(args[0] === '--' ? 1 : 0).join(' '), context)],
  ['source', source],
  ['.', source],
  [
    'trap',
    (args, context, walker) => {
      const [action, signal] = args.slice(args[0] === '--' ? 1 : 0);
      if (action && signal && action[0] !== '-')
        walker.text(action, { ...context, scope: { ...context.scope, output: [] } });
      return either([context.state]);
    },
  ],
  [
    'alias',
    (args, { state }, { recorder }) => {
      for (const arg of args) {
        const at = arg.indexOf('=');
        if (at > 0) recorder.aliases.set(arg.slice(0, at), arg.slice(at + 1));
      }
      return either([state]);
    },
  ],
  [
    'let',
    (args, context, { recorder }) => {
      if (args.some((arg) => /\$\(|`/.test(arg))) recorder.notice(context, 'opaque', 'a command inside arithmetic');
      return either([context.state]);
    },
  ],
  ['exit', () => NOWHERE],
  ['return', leave('returned')],
  ['break', leave('leftLoop')],
  ['continue', leave('leftLoop')],
]);
