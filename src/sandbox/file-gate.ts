import { join } from 'node:path';
import type { BoundPolicy } from '../policy/types.ts';

export type FileAccess = { tool: string; reads?: string[]; writes?: string[]; deletes?: string[] };

/** The policy, approvals and the audit, for what Cordon does to one machine's files. Paths are absolute. */
export type FileGate = {
  /** Whether the path is protected, or outside the safe roots. Cheap, and follows no link. */
  isRestricted(path: string, access: 'read' | 'write', folderIsAllowed?: boolean): boolean;
  decide(access: FileAccess): Promise<'allow' | 'ask' | 'deny'>;
  /** A refusal rejects with `BLOCKED`. */
  runAuthorized<Result>(access: FileAccess, work: () => Promise<Result>): Promise<Result>;
};

/** Permission to write in a folder outside the safe roots covers its files, except those with a rule of their own. */
export const restrictionsOf =
  (policy: BoundPolicy): FileGate['isRestricted'] =>
  (path, access, folderIsAllowed) => {
    const objection = policy.objection(path, access);
    return objection !== undefined && !(folderIsAllowed && objection.rule === 'write-outside');
  };

/** Permission for `root` does not cover protected paths inside it, so those pass the gate too. `paths` are relative. */
export async function admitUnder(
  gate: FileGate,
  { tool, access, root, paths }: { tool: string; access: 'read' | 'write'; root: string; paths: string[] },
): Promise<void> {
  const guarded = paths.map((path) => join(root, path)).filter((path) => gate.isRestricted(path, access, true));
  if (guarded.length) await gate.runAuthorized({ tool, [`${access}s`]: guarded }, async () => {});
}
