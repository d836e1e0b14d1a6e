import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import { type Change, isSame } from './change.ts';

/** Past this many changed lines a diff takes seconds, and the two texts count as unrelated. */
export const MAX_EDIT_LENGTH = 2000;
const MAX_APPROVAL_BYTES = 1024 * 1024;

const namesOf = ({ path, before, after }: Change): [string, string] => [
  before ? path : '/dev/null',
  after ? path : '/dev/null',
];

export function headingOf(change: Change): string {
  const [oldName, newName] = namesOf(change);
  return `--- ${oldName}\n+++ ${newName}\n`;
}

/** What stands in place of the hunks. */
export function summaryOf({ before, after }: Change, why: string): string {
  return `(${why}: ${before?.length ?? 0} bytes become ${after?.length ?? 0})\n`;
}

/**
 * A unified diff, or a line that says why there is none. `read` gives undefined for what cannot be shown as text.
 * `whenLong` gives the hunks for texts that count as unrelated.
 */
export function diffOf(
  change: Change,
  read: (bytes: Buffer) => string | undefined,
  whenLong?: (oldText: string, newText: string) => string,
): string {
  const { before, after } = change;
  if (isSame(before, after)) return '';
  const [oldName, newName] = namesOf(change);
  const heading = headingOf(change);
  const [oldText, newText] = [before, after].map((bytes) => (bytes ? read(bytes) : ''));
  if (oldText === undefined || newText === undefined) return heading + summaryOf(change, 'not shown as text');
  const options = { context: 3, maxEditLength: MAX_EDIT_LENGTH, headerOptions: FILE_HEADERS_ONLY };
  const diff = createTwoFilesPatch(oldName, newName, oldText, newText, undefined, undefined, options);
  return diff ?? heading + (whenLong?.(oldText, newText) ?? summaryOf(change, `over ${MAX_EDIT_LENGTH} lines changed`));
}

/** What a person approves: every changed line, with line ends and byte order marks as they are. */
export function exactDiff(change: Change): string {
  const read = (bytes: Buffer): string | undefined =>
    bytes.length > MAX_APPROVAL_BYTES || bytes.includes(0) ? undefined : bytes.toString();
  return diffOf(change, read, oneHunk);
}

const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/** Replaces all from the first line that differs to the last, which takes no search. */
function oneHunk(oldText: string, newText: string): string {
  const [old, fresh] = [linesOf(oldText), linesOf(newText)];
  let start = 0;
  while (start < old.length && old[start] === fresh[start]) start++;
  while (Math.min(old.length, fresh.length) > start && old.at(-1) === fresh.at(-1)) {
    old.pop();
    fresh.pop();
  }
  const range = ({ length }: string[]): string => `${length > start ? start + 1 : start},${length - start}`;
  const marked = (lines: string[], mark: string): string =>
    lines
      .slice(start)
      .map((line) => mark + (line.endsWith('\n') ? line : `${line}\n\\ No newline at end of file\n`))
      .join('');
  return `@@ -${range(old)} +${range(fresh)} @@\n${marked(old, '-')}${marked(fresh, '+')}`;
}
