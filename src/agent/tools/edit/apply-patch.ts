import { CordonError, messageOf } from '../../../base/errors.ts';
import { isSame, type PlannedChange } from '../../../base/text/change.ts';
import { LeftChanged } from '../../../sandbox/files.ts';
import { InternalSandbox } from '../../../sandbox/sandbox.ts';
import { badCall, resolvePath } from '../arguments.ts';
import { asTextFile, changeFile, type FileAccess, readIfThere, refuseStandIns } from './change.ts';
import { applyStepwise } from './stepwise.ts';
import { applyHunks, type PatchOperation } from './v4a.ts';

/** All or nothing: every result is worked out before the first write, and a failed write undoes those before it. */
export async function applyPatch(operations: readonly PatchOperation[], target: FileAccess): Promise<PlannedChange[]> {
  const [only] = operations;
  if (operations.length === 1 && only && (only.kind === 'update' || only.kind === 'add')) {
    const file = { path: only.path, sudo: target.sudo };
    return [await changeFile(target.context, file, (before) => contentAfter(only, before))];
  }
  const changes = await plan(operations, target);
  const { sandbox, call } = target.context;
  const due = changes.filter(({ from, before, after }) => from || !isSame(before, after));
  if (!(sandbox instanceof InternalSandbox)) await applyStepwise(due, target);
  else if (due.length > 0) await sandbox.changeFiles(due, { ...call, sudo: target.sudo }).catch(sayWhatIsLeft);
  return changes;
}

function sayWhatIsLeft(error: unknown): never {
  if (!(error instanceof CordonError) || error instanceof LeftChanged) throw error;
  const cutOff = error.code === 'CANCELLED' || error.code.startsWith('BACKEND_');
  const state = cutOff ? 'The patch may have been applied. Read the files to see.' : 'No file was changed.';
  throw new CordonError(error.code, `${messageOf(error)} ${state}`);
}

function contentAfter(
  operation: Extract<PatchOperation, { kind: 'add' | 'update' }>,
  current: Buffer | undefined,
): Buffer {
  const { path } = operation;
  if (operation.kind === 'update') return applyHunks(asTextFile(path, current), operation.hunks, path);
  if (current) throw badCall(`Nothing was changed: ${path} exists. Update it, or replace it with write_file.`);
  return Buffer.from(operation.content);
}

async function plan(operations: readonly PatchOperation[], target: FileAccess): Promise<PlannedChange[]> {
  const files = new Map<string, PlannedChange>();
  const keyOf = (path: string): string => resolvePath(target.context.sandbox, path);
  async function open(path: string): Promise<PlannedChange> {
    const known = files.get(keyOf(path));
    if (known) return known;
    const before = await readIfThere(path, target);
    const change = { path, before, after: before };
    files.set(keyOf(path), change);
    return change;
  }

  const moves: PlannedChange[] = [];
  for (const operation of operations) {
    const file = await open(operation.path);
    if (operation.kind === 'add' || operation.kind === 'update') {
      file.after = contentAfter(operation, file.after);
    } else if (!file.after) {
      throw badCall(`Nothing was changed: ${operation.path} does not exist.`);
    } else if (operation.kind === 'delete') {
      file.after = undefined;
    } else if (keyOf(operation.to) !== keyOf(operation.path)) {
      // Renames in a cycle would overwrite each other.
      if (file.from) throw badCall(`Nothing was changed: the patch moves ${file.from} twice. Use two patches.`);
      const destination = await open(operation.to);
      if (destination.before || destination.after) throw badCall(`Nothing was changed: ${operation.to} exists.`);
      Object.assign(destination, { ...file, path: operation.to, from: file.before && file.path });
      Object.assign(file, { before: undefined, after: undefined });
      moves.push(destination);
    }
  }
  // Moves come first, in their order, since a later operation may reuse a name that one has freed.
  const changes = [...new Set([...moves, ...files.values()])].filter(({ before, after }) => before || after);
  for (const change of changes) refuseStandIns(change);
  return changes;
}
