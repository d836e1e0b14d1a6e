// For a `Sandbox` that a program has wrapped or written itself, and that so has only the public calls.
import { posix } from 'node:path';
import { CordonError, messageOf } from '../../../base/errors.ts';
import { type Change, isSame, type PlannedChange } from '../../../base/text/change.ts';
import { resolvePath } from '../arguments.ts';
import { mustRun } from '../commands.ts';
import { type FileAccess, readIfThere } from './change.ts';

type Undo = { path: string; run(target: FileAccess): Promise<unknown> };

/** Makes the changes one call at a time. A failure undoes those before it. */
export async function applyStepwise(changes: readonly PlannedChange[], target: FileAccess): Promise<void> {
  const undos: Undo[] = [];
  try {
    await carryOut(changes, target, undos);
  } catch (error) {
    const left = await rollBack(undos, target);
    const state = left.length > 0 ? `These could not be put back: ${left.join(', ')}.` : 'No file was changed.';
    throw new CordonError(error instanceof CordonError ? error.code : 'IO', `${messageOf(error)} ${state}`);
  }
}

async function carryOut(changes: readonly PlannedChange[], target: FileAccess, undos: Undo[]): Promise<void> {
  for (const { path, from, before, after } of changes) {
    if (from) {
      await move(from, path, target);
      undos.push({ path: from, run: (later) => move(path, from, later) });
    }
    if (!after || isSame(before, after)) continue;
    try {
      await swap({ path, before, after }, target);
    } finally {
      // Also after a failure: a write that was cancelled or cut off may have landed.
      undos.push({ path, run: (later) => restore({ path, before, after }, later) });
    }
  }
  // Last and in one action, since writing a deleted file back cannot restore its mode.
  const deleted = changes.filter(({ after }) => !after);
  for (const change of deleted) undos.push({ path: change.path, run: (later) => restore(change, later) });
  const [first, ...others] = deleted.map(({ path }) => resolvePath(target.context.sandbox, path));
  if (first && others.length > 0) await runAs(target, ['rm', '-f', first, ...others]);
  else if (first) await target.context.sandbox.removeFile(first, { ...target.context.call, sudo: target.sudo });
}

function runAs({ context, sudo }: FileAccess, words: string[]): Promise<void> {
  return mustRun(context, sudo ? ['sudo', ...words] : words);
}

/** A real rename keeps the file's mode and owner, and keeps a link a link. */
async function move(from: string, to: string, target: FileAccess): Promise<void> {
  const [source = '', destination = ''] = [from, to].map((path) => resolvePath(target.context.sandbox, path));
  const folder = posix.dirname(destination);
  if (folder !== posix.dirname(source)) await runAs(target, ['mkdir', '-p', folder]);
  await runAs(target, ['mv', source, destination]);
}

function swap({ path, before, after }: Change & { after: Buffer }, { context, sudo }: FileAccess): Promise<void> {
  const edit = (current: Buffer | undefined): Buffer => {
    if (isSame(current, before)) return after;
    throw new CordonError('CONFLICT', `${path} changed while the patch was applied. Read it again.`);
  };
  return context.sandbox.editFile(path, edit, { ...context.call, sudo });
}

/** Leaves alone a file that does not hold what the patch wrote. */
async function restore({ path, before, after }: Change, target: FileAccess): Promise<void> {
  if (!isSame(await readIfThere(path, target), after)) return;
  if (before) await swap({ path, before: after, after: before }, target);
  else await target.context.sandbox.removeFile(path, { ...target.context.call, sudo: target.sudo });
}

/** Gives the paths that it could not put back. */
async function rollBack(undos: readonly Undo[], { context, sudo }: FileAccess): Promise<string[]> {
  // Without the signal: being cancelled is one reason to be here.
  const target = { context: { ...context, call: { tool: context.call.tool } }, sudo };
  const left: string[] = [];
  for (const { path, run } of undos.toReversed()) await run(target).catch(() => left.push(path));
  return left;
}
