// This folder edits files for the write and patch tools. A change reads the file through the sandbox, works out the new
// bytes, and writes them back. replace.ts replaces a piece of text, v4a.ts parses a patch of several files, and
// text-file.ts keeps every byte that an edit does not touch.

import { CordonError, codeOf } from '../../../base/errors.ts';
import { MASK } from '../../../base/secrets/values.ts';
import type { Change } from '../../../base/text/change.ts';
import { LINE_CUT } from '../../../base/text/clip.ts';
import { diffOf, headingOf, MAX_EDIT_LENGTH, summaryOf } from '../../../base/text/diff.ts';
import { encode, encodingOf } from '../../../base/text/encoding.ts';
import { badCall } from '../arguments.ts';
import type { ToolContext } from '../types.ts';
import { unitAt } from './encoding.ts';
import { isBinary, linesOf, TextFile } from './text-file.ts';

/** What stands in for text that the model was not shown: a long line's end, or a secret in a stored conversation. */
const STAND_INS = [LINE_CUT, MASK];
/** A diff takes some twenty times the memory of its texts. */
const MAX_DIFF_BYTES = 4 * 1024 * 1024;

export type FileAccess = { context: ToolContext; sudo: boolean | undefined };

export async function readIfThere(path: string, { context, sudo }: FileAccess): Promise<Buffer | undefined> {
  try {
    return await context.sandbox.readFile(path, { ...context.call, sudo });
  } catch (error) {
    if (codeOf(error) === 'NOT_FOUND') return undefined;
    throw error;
  }
}

export function asTextFile(path: string, bytes: Buffer | undefined): TextFile {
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

const CONTEXT_LINES = 3;
const BLOCK_BYTES = 4096;
const LF = 0x0a;

/**
 * Cuts a change down to the lines from its first difference to its last, with the context that a diff shows. It works
 * on the bytes, so what looks at the result costs as much as the change does, and not as much as the file.
 */
function changedPart(change: Change): Change & { linesBefore: number } {
  const { path, before, after } = change;
  if (!before || !after || encodingOf(before) !== encodingOf(after)) return { ...change, linesBefore: 0 };
  const encoding = encodingOf(before);
  const { mark, unit } = encoding;
  const startsLine = (offset: number): boolean => unitAt(before, offset - unit, encoding) === LF;

  const shorter = Math.min(before.length, after.length);
  const head = commonLength(shorter, (bytes, from, to) => bytes.subarray(from, to), before, after);
  const fromEnd = (bytes: Buffer, from: number, to: number) => bytes.subarray(bytes.length - to, bytes.length - from);
  const tail = commonLength(shorter - head, fromEnd, before, after);

  let start = head - (head % unit);
  for (let lines = 0; start > mark.length; start -= unit) if (startsLine(start) && ++lines > CONTEXT_LINES) break;
  let end = before.length - (tail - (tail % unit));
  for (let lines = 0; end < before.length && lines <= CONTEXT_LINES; ) {
    end += unit;
    if (startsLine(end)) lines++;
  }
  let linesBefore = 0;
  for (let offset = mark.length + unit; offset <= start; offset += unit) if (startsLine(offset)) linesBefore++;

  const cut = (bytes: Buffer): Buffer => {
    const to = bytes.length - (before.length - end);
    return start === mark.length ? bytes.subarray(0, to) : withMark(mark, bytes.subarray(start, to));
  };
  return { path, before: cut(before), after: cut(after), linesBefore };
}

const withMark = (mark: Buffer, bytes: Buffer): Buffer => (mark.length > 0 ? Buffer.concat([mark, bytes]) : bytes);

function commonLength(
  most: number,
  part: (bytes: Buffer, from: number, to: number) => Buffer,
  a: Buffer,
  b: Buffer,
): number {
  let length = 0;
  for (const step of [BLOCK_BYTES, 1]) {
    while (length + step <= most && part(a, length, length + step).equals(part(b, length, length + step)))
      length += step;
  }
  return length;
}
