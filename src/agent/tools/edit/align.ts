import { diffArrays } from 'diff';
import { MAX_EDIT_LENGTH } from '../../../base/text/diff.ts';

/** A run of lines, `oldCount` from `oldStart`, and the lines that take their place. */
export type LineRun = { same: boolean; oldStart: number; oldCount: number; lines: string[] };

/** How one list of lines became another: runs that stayed and runs that changed, in order. */
export function align(before: string[], after: string[]): LineRun[] {
  const changes = diffArrays(before, after, { maxEditLength: MAX_EDIT_LENGTH });
  if (!changes) return [{ same: false, oldStart: 0, oldCount: before.length, lines: after }];
  const runs: LineRun[] = [];
  let position = 0;
  for (const { added, removed, value } of changes) {
    const same = !added && !removed;
    let run = runs.at(-1);
    if (!run || same || run.same) {
      run = { same, oldStart: position, oldCount: 0, lines: [] };
      runs.push(run);
    }
    if (!removed) run.lines = run.lines.concat(value);
    if (!added) run.oldCount += value.length;
    position = run.oldStart + run.oldCount;
  }
  return runs;
}
