import { badCall } from '../arguments.ts';
import { LineIndex } from './lines.ts';
import { adapt, findLines, nearestLines } from './match-lines.ts';
import { linesOf, type Splice, type TextFile, viewOf } from './text-file.ts';

/** Replaces the text as written if it is there; else whole lines that differ in whitespace; else part of a line. */
export function replaceText(file: TextFile, oldString: string, newString: string, all: boolean): Buffer {
  const [oldText = '', newText = ''] = [oldString, newString].map((text) => viewOf(text.replace(/^\ufeff/, '')));
  if (!oldText) throw badCall('old_string is empty. To make a file, use write_file.');
  const apply = (splices: Iterable<Splice>): Buffer =>
    file.splice(all ? splices : [onlyOne(splices, ({ start }) => new LineIndex(file.view.slice(0, start + 1)).length)]);

  // Matches that overlap still make a single replacement ambiguous.
  if (file.view.includes(oldText)) return apply(exactly(file.view, oldText, newText, all ? oldText.length : 1));

  const [lines, given, wanted] = [file.lines, linesOf(oldText), linesOf(newText)];
  const starts: number[] = [];
  for (const start of oldText.trim() ? findLines(lines, given) : []) {
    if (!all || start >= (starts.at(-1) ?? -Infinity) + given.length) starts.push(start);
  }
  if (starts.length > 0) {
    if (!all) onlyOne(starts, (start) => start + 1);
    const count = given.length;
    return file.spliceLines(
      starts.map((start) => ({ start, count, lines: adapt(lines.slice(start, start + count), given, wanted) })),
    );
  }

  if (!withinLines(file.view, oldText, newText).next().done) return apply(withinLines(file.view, oldText, newText));
  throw badCall(`Nothing was changed: old_string is not in the file. ${nearestLines(lines, given)}`);
}

function* exactly(view: string, oldText: string, text: string, step: number): Generator<Splice> {
  for (let start = view.indexOf(oldText); start !== -1; start = view.indexOf(oldText, start + step)) {
    yield { start, end: start + oldText.length, text };
  }
}

function* withinLines(view: string, oldText: string, text: string): Generator<Splice> {
  if (oldText.includes('\n') || !oldText.trim() || oldText.length > 2000) return;
  const words = oldText.split(/[ \t]+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  const matches = view.matchAll(new RegExp(words.join('(?<![ \\t])[ \\t]+'), 'g'));
  for (const match of matches) yield { start: match.index, end: match.index + match[0].length, text };
}

function onlyOne<Match>(matches: Iterable<Match>, lineOf: (match: Match) => number): Match {
  const first: Match[] = [];
  let count = 0;
  for (const match of matches) if (++count <= 5) first.push(match);
  if (count === 1 && first[0] !== undefined) return first[0];
  throw badCall(
    `Nothing was changed: old_string is in the file ${count} times, first at lines ` +
      `${first.map(lineOf).join(', ')}. Add the lines around it, or set replace_all.`,
  );
}
