import { join } from 'node:path';
import type { PlacedPolicy } from '../policy/types.ts';
import type { FileGate } from '../workspace/types.ts';

/** Leave to write in a folder outside the safe roots covers its files, but for those with a rule of their own. */
export const objectionsOf =
  (policy: PlacedPolicy): FileGate['objects'] =>
  (path, access, folderIsAllowed) => {
    const objection = policy.objection(path, access);
    return objection !== undefined && !(folderIsAllowed && objection.rule === 'write-outside');
  };

/** Leave for `root` does not cover what is protected inside it, so those of these relative paths pass the gate themselves. */
export async function admitUnder(
  gate: FileGate,
  { tool, access, root, paths }: { tool: string; access: 'read' | 'write'; root: string; paths: string[] },
): Promise<void> {
  const guarded = paths.map((path) => join(root, path)).filter((path) => gate.objects(path, access, true));
  if (guarded.length) await gate.perform({ tool, [`${access}s`]: guarded }, async () => {});
}
