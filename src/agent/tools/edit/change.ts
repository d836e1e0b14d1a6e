import { CordonError, codeOf } from '../../../base/errors.ts';
import { MASK } from '../../../base/secrets/values.ts';
import type { Change } from '../../../base/text/change.ts';
import { LINE_CUT } from '../../../base/text/clip.ts';
import { diffOf, headingOf, MAX_EDIT_LENGTH, summaryOf } from '../../../base/text/diff.ts';
import { badCall } from '../arguments.ts';
import type { ToolContext } from '../types.ts';
import { changedPart } from './changed-part.ts';
import { encode, encodingOf } from './encoding.ts';
import { isBinary, linesOf, TextFile } from './text-file.ts';

/** What stands in for text that the model was not shown: a long line's end, or a secret in a stored conversation. */
const STAND_INS = [LINE_CUT, MASK];
/** A diff takes some twenty times the memory of its texts. */
const MAX_DIFF_BYTES = 4 * 1024 * 1024;

export type Target = { context: ToolContext; sudo: boolean | undefined };

export async function readIfThere(path: string, { context, sudo }: Target): Promise<Buffer | undefined> {
  try {
    return await context.sandbox.readFile(path, { ...context.call, sudo });
  } catch (error) {
    if (codeOf(error) === 'NOT_FOUND') return undefined;
    throw error;
  }
}

export function textOf(path: string, bytes: Buffer | undefined): TextFile {
  if (!bytes) throw new CordonError('NOT_FOUND', `Nothing was changed: ${path} does not exist.`);
  if (isBinary(bytes)) throw badCall(`Nothing was changed: ${path} is not a text file.`);
  return new TextFile(bytes);
}

/** Refuses an edit that would put a stand-in where the file has the text that it stood for. */
export function refuseStandIns(change: Change): void {
  const { path, before, after } = changedPart(change);
  if (!before || !after) return;
  const linesIn = (bytes: Buffer): Set<string> => new Set(linesOf(new TextFile(bytes).view));
  for (const mark of STAND_INS.filter((each) => after.includes(encode(each, encodingOf(after))))) {
    const [oldLines, newLines] = [linesIn(before), linesIn(after)];
    const lost = [...oldLines].filter((line) => !newLines.has(line) && !line.includes(mark));
    for (const line of [...newLines].filter((each) => each.includes(mark) && !oldLines.has(each))) {
      const start = line.slice(0, line.indexOf(mark)).trimStart();
      if (!lost.some((old) => old.trimStart().startsWith(start))) continue;
      throw badCall(
        `Nothing was changed: ${JSON.stringify(line.slice(-80))} stands in for text that you were not shown, and ` +
          `writing it would destroy that text in ${path}. Use patch on the other lines, and leave this one alone.`,
      );
    }
  }
}

/** Edits one file atomically, and tells what changed. */
export async function changeFile(
  { sandbox, call }: ToolContext,
  { path, sudo }: { path: string; sudo?: boolean },
  edit: (before: Buffer | undefined) => Buffer,
): Promise<Change> {
  const change: Change = { path, before: undefined, after: undefined };
  await sandbox.editFile(
    path,
    (before) => {
      const after = edit(before);
      refuseStandIns(Object.assign(change, { before, after }));
      return after;
    },
    { ...call, sudo },
  );
  return change;
}

/** Of the text as a model sees it. */
export function viewDiff(change: Change): string {
  const { before, after } = change;
  if ([before, after].some((bytes) => bytes && isBinary(bytes))) return diffOf(change, () => undefined);
  const { linesBefore, ...part } = changedPart(change);
  if (Math.max(part.before?.length ?? 0, part.after?.length ?? 0) > MAX_DIFF_BYTES) {
    return headingOf(change) + summaryOf(change, `the changes span over ${MAX_DIFF_BYTES / 2 ** 20} MiB`);
  }
  const diff = diffOf(
    part,
    (bytes) => new TextFile(bytes).view,
    () => summaryOf(change, `over ${MAX_EDIT_LENGTH} lines changed`),
  );
  return diff.replace(
    /\n@@ -(\d+)(,\d+) \+(\d+)/g,
    (_, old, count, fresh) => `\n@@ -${Number(old) + linesBefore}${count} +${Number(fresh) + linesBefore}`,
  );
}
