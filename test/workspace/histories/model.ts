// What must be true of a project, worked out from its files alone.
//
// The workspace is read whenever it changes hands: between the user, an agent's command and Cordon. A version that
// vanishes while Cordon has it is owed to the user, and must be found in a checkpoint or a named folder from then on.
// Each new checkpoint is paired with the tree that was on disk when it appeared, and an undo is held to that tree.
import { expect } from 'vitest';
import type { Place, Project } from './project.ts';
import { isIgnored, isSame, mayBeLeftOut, overlap, REPOSITORY, scan, type Tree, versionsIn } from './tree.ts';

export type Hands = 'user' | 'command' | 'cordon';

export class Model {
  tree: Tree = new Map();
  /** For each checkpoint, the trees that it may be of. It has none where the test could not look in between. */
  readonly checkpoints = new Map<number, { trees: Tree[] }>();
  /** Where an undo with no number must go, if the last step settles that. */
  nextUndo: number | undefined;
  /** An undo was killed, and none has run since. */
  isUndoOpen = false;
  /** Work in the session's copy that has yet to come back. */
  readonly outstanding = new Map<string, string>();
  readonly #owed = new Map<string, string>();
  readonly #seen = new Set<string>();
  readonly #project: Project;
  readonly count: (what: string, times?: number) => void;

  constructor(project: Project, count: Model['count']) {
    this.#project = project;
    this.count = count;
  }

  /** Reads the workspace, puts its changes down to `hands`, and checks all that is owed. */
  look(hands: Hands, { syncs = false } = {}): void {
    const before = this.tree;
    this.tree = scan(this.#project.world.workspace);
    const present = new Set(versionsIn(this.tree));
    for (const version of present) {
      this.#seen.add(version);
      this.#owed.delete(version);
    }
    if (hands === 'user') return;
    for (const [path, { version }] of hands === 'cordon' ? before : []) {
      if (present.has(version)) continue;
      this.#owed.set(version, path);
      this.count('versions that Cordon removed or replaced');
      if (mayBeLeftOut(path, before)) this.count('of them ignored or large');
    }

    const listed = this.#project.checkpoints();
    if (listed.length < this.checkpoints.size) this.count('looks after a pruning');
    const fresh = listed.filter(({ id }) => !this.checkpoints.has(id));
    // A copy's changes come back between two checkpoints. What is left of an earlier return adds a tree that is never seen.
    const hasChanged = [...before.keys(), ...this.tree.keys()].some((it) => !isSame(before.get(it), this.tree.get(it)));
    for (const { id, kind } of fresh) {
      const isUnseen = this.#project.mayOweReturn && (hasChanged || kind === 'undo');
      this.checkpoints.set(id, { trees: !syncs ? [before] : isUnseen ? [] : [before, this.tree] });
    }
    expect(this.#missingOf(this.#owed), 'removed or replaced by Cordon, and kept nowhere that it names').toEqual([]);
  }

  /** What a copy holds that the user has not had, and that docs/reference/workspace.md says will come back. */
  workIn(copy: Tree, place: Place): [string, string][] {
    return [...copy]
      .filter(([path]) => !path.endsWith(REPOSITORY) && !(place === 'session' && isIgnored(path, copy)))
      .filter(([, { version }]) => !this.#seen.has(version))
      .map(([path, { version }]) => [version, path]);
  }

  checkCameBack(work: Map<string, string>): void {
    this.count('versions brought back', work.size);
    const unseen = new Map([...work].filter(([version]) => !this.#seen.has(version)));
    expect(this.#missingOf(unseen), 'made in a copy, and neither brought back nor saved').toEqual([]);
    work.clear();
  }

  checkUndo({ checkpoint, changes, notCovered }, before: Tree, ignoring = [before]): void {
    const trees = this.checkpoints.get(checkpoint.id)?.trees ?? [];
    if (!trees.length) return;
    const faults = trees.map((then) => faultsOfUndo(then, before, this.tree, notCovered, ignoring));
    expect(faults.sort((a, b) => a.length - b.length)[0], `after the undo to ${checkpoint.id}`).toEqual([]);
    this.count('undos held to their tree');
    this.count('files that they changed', changes.length);
  }

  #missingOf(wanted: Map<string, string>): string[] {
    if (!wanted.size) return [];
    const kept = new Set([...this.#project.versionsInCheckpoints(), ...this.#project.savedFiles().flatMap(versionsIn)]);
    return [...wanted].filter(([version]) => !kept.has(version)).map(([, path]) => path);
  }
}

/** How `now` falls short of `then`. Naming a path as not covered excuses it only if there is a reason for that. */
export function faultsOfUndo(then: Tree, before: Tree, now: Tree, notCovered: string[], ignoring = [before]): string[] {
  const paths = [...new Set([...then.keys(), ...before.keys(), ...now.keys()])];
  const leftOut = paths.filter((path) => mayBeLeftOut(path, then) || mayBeLeftOut(path, before));
  const isExcused = (path: string) =>
    notCovered.some((named) => overlap(path, named.replace(/\/$/, ''))) && leftOut.some((it) => overlap(path, it));
  return paths.flatMap((path) => {
    const [wanted, found] = [then.get(path), now.get(path)];
    if (isSame(wanted, found)) return [];
    if (!wanted)
      return mayBeLeftOut(path, then) ||
        ignoring.some((tree) => isIgnored(path, tree)) ||
        path.endsWith(REPOSITORY) ||
        isExcused(path)
        ? []
        : [`${path} is still there`];
    if (path.endsWith(REPOSITORY) && !found && !isIgnored(path, then) && !isExcused(path))
      return [`${path} is not restored`];
    if (mayBeLeftOut(path, then)) return !found && before.has(path) ? [`${path} was there then, and is removed`] : [];
    if (isExcused(path)) return [];
    if (wanted.version !== found?.version) return [`${path} is not restored`];
    return [`${path} has the mode ${found.mode.toString(8)}, and had ${wanted.mode.toString(8)}`];
  });
}
