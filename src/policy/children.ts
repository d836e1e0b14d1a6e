// Reads the programs that a command starts, as the watcher reports them. Their arguments are data: nothing in them is
// expanded, and shell text among them is not walked, since each program that it starts is reported in its own right.
import type { Effect, Invocation } from './effects.ts';
import type { Judge } from './judge.ts';
import { Budget, MAX_BYTES, TooComplex } from './parse/budget.ts';
import { invoke } from './parse/invoke.ts';
import { Recorder, type Walker } from './parse/recorder.ts';
import { either, newShell } from './parse/state.ts';
import { baseName, normalise } from './paths/path.ts';
import { isLiteral, withoutPlaceholders } from './placeholders.ts';
import type { Child, TargetPaths } from './types.ts';

/** A program under one of its names. `isWhole` is false when some of its arguments could not be read. */
export type ChildForm = { by: Invocation; effects: Effect[]; isWhole: boolean };

const MANY_IN_ONE = /^(busybox|toybox)$/;

/** A link may give a program any name, and one file may be many programs, as busybox is. So both names count. */
function namingsOf({ program, argv }: Child): string[][] {
  const file = withoutPlaceholders(program);
  const [called = file, ...args] = argv.map(withoutPlaceholders);
  if (MANY_IN_ONE.test(baseName(called)) && args.length) return [[called, ...args], args];
  return (baseName(called) === baseName(file) ? [called] : [called, file]).map((name) => [name, ...args]);
}

/** What the program does itself. What it is told to start, as `env` and `xargs` are, may never run. */
export function effectsOfChild(child: Child, folders: TargetPaths): ChildForm[] {
  const state = newShell(withoutPlaceholders(child.cwd), { HOME: folders.home });
  const skip = () => either([state]);
  return namingsOf(child).flatMap((words) => {
    const recorder = new Recorder(new Budget(MAX_BYTES), folders);
    const walker: Walker = { recorder, text: skip, node: skip };
    let isWhole = child.whole;
    try {
      invoke(walker, words, { state, scope: { input: {}, output: [], calls: new Map(), forks: 0 } }, false);
    } catch (error) {
      if (!(error instanceof TooComplex || error instanceof RangeError)) throw error;
      isWhole = false;
    }
    const effects = recorder.effects.filter(({ by, elsewhere }) => !by?.wrapper && !elsewhere);
    const by = effects[0]?.by;
    return by ? { by, effects, isWhole } : [];
  });
}

/**
 * The hidden paths that a program sets out to read or write. The watcher sees no reads, and a program such as `sed -i`
 * gives up when it cannot look at a file, before it makes the call that would show its purpose.
 */
export function hiddenPathsIn(effects: Effect[], judges: Judge[]): { access: 'read' | 'write'; path: string }[] {
  const found = new Map<string, 'read' | 'write'>();
  for (const effect of effects) {
    // Making a folder that is there already is no attempt.
    if (effect.kind !== 'path' || effect.folder) continue;
    if (effect.access === 'name' || !isLiteral(effect.path)) continue;
    const access = effect.access === 'read' ? 'read' : 'write';
    const named = normalise(effect.path);
    for (const { pathRules } of judges) {
      if (!pathRules.isHidden(named)) continue;
      const path = effect.child && pathRules.holdsEntries(named) ? normalise(`${named}/${effect.child}`) : named;
      if (found.get(path) !== 'write') found.set(path, access);
    }
  }
  return [...found].map(([path, access]) => ({ access, path }));
}

/** The files that `sed -i` sets out to change. Where one is missing, as in a container, sed makes no call to show it. */
export function pathsEditedBy(child: Child, folders: TargetPaths): string[] {
  if (!child.argv.slice(0, 2).some((word) => baseName(word) === 'sed')) return [];
  return effectsOfChild(child, folders)
    .flatMap(({ effects }) => effects)
    .flatMap((it) => (it.kind === 'path' && it.access === 'write' && isLiteral(it.path) ? normalise(it.path) : []));
}
