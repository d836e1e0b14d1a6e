import { CordonError } from '../base/errors.ts';
import { isSame, type PlannedChange } from '../base/text/change.ts';
import type { PathFact } from '../policy/types.ts';
import type { Step } from '../shell/batch.ts';

type Target = {
  factOf(path: string): PathFact;
  read(path: string): Promise<{ content: Buffer | undefined; version: string }>;
};

/**
 * The renames that make a set of changes, once each file is seen to hold what the changes were worked out from. Files
 * are replaced where they are, then deleted, then moved, and new ones come last, as they may reuse a freed name.
 */
export async function stepsFor(changes: readonly PlannedChange[], { factOf, read }: Target): Promise<Step[]> {
  const steps: Record<Step['kind'], Step[]> = { replace: [], delete: [], move: [], create: [] };
  const freed = new Set(changes.flatMap(({ from }) => (from ? factOf(from).entry : [])));
  const names = new Map<string, string>();
  const claim = (file: string, name: string): void => {
    const other = names.get(file) ?? name;
    if (other !== name)
      throw new CordonError('INVALID_ARGUMENT', `${other} and ${name} are one file. Call it by one name.`);
    names.set(file, name);
  };

  for (const { path, from, before, after } of changes) {
    const name = from ?? path;
    const { real, entry } = factOf(name);
    if (!before) {
      if (after) steps.create.push({ kind: 'create', path: freed.has(entry) ? entry : real, content: after });
      continue;
    }
    if (from || !after) claim(entry, name);
    if (from && after) steps.move.push({ kind: 'move', path: entry, to: factOf(path).entry });
    if (isSame(before, after)) continue;
    if (after) claim(real, name);
    const { content, version } = await read(real);
    if (!isSame(before, content)) throw new CordonError('CONFLICT', `${name} changed meanwhile. Read it again.`);
    if (after) steps.replace.push({ kind: 'replace', path: real, content: after, version });
    else steps.delete.push({ kind: 'delete', path: entry, version });
  }
  return [...steps.replace, ...steps.delete, ...steps.move, ...steps.create];
}
