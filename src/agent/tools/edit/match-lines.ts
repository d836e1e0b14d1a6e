import { align, type LineIndex } from './lines.ts';

const plainPunctuation = (line: string): string =>
  line
    .replace(/[\u2018\u2019]/g, "'")
    .replace(/[\u201c\u201d]/g, '"')
    .replace(/[\u2010-\u2015]/g, '-');

/** Ways to compare lines, strictest first. None lets a word differ. */
const FORMS: ((line: string) => string)[] = [
  (line) => line,
  (line) => line.trimEnd(),
  (line) => line.trim(),
  (line) => plainPunctuation(line).trim().replace(/\s+/g, ' '),
];

/** Each place from `from` on where the wanted lines start, by the strictest comparison that finds any. */
export function findLines(lines: LineIndex, wanted: readonly string[], from = 0): number[] {
  for (const form of FORMS) {
    const want = wanted.map(form);
    const starts: number[] = [];
    for (let start = from; start + want.length <= lines.length; start++) {
      if (want.every((line, index) => form(lines.at(start + index)) === line)) starts.push(start);
    }
    if (starts.length > 0) return starts;
  }
  return [];
}

const indentOf = (line: string): string => line.slice(0, line.length - line.trimStart().length);

/** An indent as the model wrote it, and as the file has it. */
type Indent = { given: string; actual: string };

/**
 * The model took `actual` for `given`, and wants `wanted` there. Lines that it did not change stay as the file has
 * them, and the others are indented as the file is.
 */
export function adapt(actual: readonly string[], given: string[], wanted: string[]): string[] {
  const indents = given.map((line, index) =>
    line.trim() ? { given: indentOf(line), actual: indentOf(actual[index] ?? '') } : undefined,
  );
  const known = indents.filter((indent) => indent !== undefined);
  return align(given, wanted).flatMap(({ same, oldStart, oldCount, lines }) => {
    if (same) return actual.slice(oldStart, oldStart + oldCount);
    return lines.map((line, index) => {
      const counterpart = indents[oldStart + Math.min(index, oldCount - 1)];
      return reindent(line, counterpart ? [counterpart, ...known] : known);
    });
  });
}

function reindent(line: string, known: readonly Indent[]): string {
  const indent = indentOf(line);
  const distance = ({ given }: Indent): number => Math.abs(given.length - indent.length);
  const [nearest] = known.toSorted((a, b) => distance(a) - distance(b));
  if (!nearest || !line.trim() || known.every(({ given, actual }) => given === actual)) return line;
  const step = Math.round((indent.length - nearest.given.length) * scaleOf(known));
  const unit = known.find(({ actual }) => actual)?.actual[0] ?? indent[0] ?? ' ';
  return (step < 0 ? nearest.actual.slice(0, step) : nearest.actual + unit.repeat(step)) + line.trimStart();
}

/** The file's characters of indent for each of the model's. */
function scaleOf(known: readonly Indent[]): number {
  const sorted = known.toSorted((a, b) => a.given.length - b.given.length);
  const [least, most] = [sorted[0], sorted.at(-1)];
  if (!least || !most) return 1;
  const [givenSpan, actualSpan] = [most.given.length - least.given.length, most.actual.length - least.actual.length];
  if (givenSpan > 0 && actualSpan > 0) return actualSpan / givenSpan;
  const tabsForSpaces = most.given && most.actual && most.given[0] !== most.actual[0];
  return tabsForSpaces ? most.actual.length / most.given.length : 1;
}

const MAX_CANDIDATES = 100_000;

/** For an error: the part of the file that is most like what was not found. */
export function nearestLines(lines: LineIndex, wanted: readonly string[]): string {
  const offsets = new Map(wanted.map((line, index) => [line.trim(), index]));
  const votes = new Map<number, number>();
  for (let index = 0; index < lines.length && votes.size < MAX_CANDIDATES; index++) {
    const text = lines.at(index).trim();
    const offset = offsets.get(text);
    if (text && offset !== undefined) votes.set(index - offset, (votes.get(index - offset) ?? 0) + text.length);
  }
  const [best] = [...votes].sort((a, b) => b[1] - a[1]);
  if (!best) return 'Read the file again, and copy the text from it.';
  const start = Math.max(best[0], 0);
  const excerpt = lines.slice(start, start + Math.min(wanted.length + 1, 30));
  return `The nearest is:\n${excerpt.map((line, index) => `${start + index + 1}|${line.slice(0, 200)}`).join('\n')}`;
}
