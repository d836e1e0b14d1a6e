import { badCall } from '../arguments.ts';
import type { LineIndex } from './lines.ts';
import { adapt, findLines, nearestLines } from './match-lines.ts';
import { type LineSplice, linesOf, type TextFile, viewOf } from './text-file.ts';

/** `anchors` are the texts after `@@`: lines that come before the change, outermost first. */
type Hunk = { anchors: string[]; before: string[]; after: string[]; atEnd: boolean };

export type PatchOperation =
  | { kind: 'add'; path: string; content: string }
  | { kind: 'delete'; path: string }
  | { kind: 'update'; path: string; hunks: Hunk[] }
  | { kind: 'move'; path: string; to: string };

const HEADER = /^\*\*\* ?(Add|Update|Delete|Move) File: *(.*\S)/;
const MOVE_TO = /^\*\*\* ?Move to: *(.*\S)/;

export function parsePatch(patch: string): PatchOperation[] {
  const lines = linesOf(viewOf(patch.replace(/^\ufeff/, '')));
  const begin = lines.findIndex((line) => /^\s*\*\*\* ?Begin Patch/.test(line));
  const end = lines.findLastIndex((line) => /^\*\*\* ?End Patch/.test(line));
  if (begin !== -1 && end === -1) throw malformed('it has no "*** End Patch", so it may have been cut off');

  const sections: { verb: string; path: string; body: string[] }[] = [];
  for (const line of lines.slice(begin + 1, end === -1 ? undefined : end)) {
    const [, verb, path] = HEADER.exec(line) ?? [];
    const section = sections.at(-1);
    if (verb && path) sections.push({ verb, path, body: [] });
    else if (section) section.body.push(line);
    else if (line.trim()) throw malformed(`${JSON.stringify(line)} comes before any "*** Update File: PATH"`);
  }
  if (sections.length === 0) throw malformed('it names no file');
  return sections.flatMap(({ verb, path, body }) => operationsOf(verb, path, body));
}

function malformed(problem: string): Error {
  return badCall(`Nothing was changed: the patch is not valid V4A: ${problem}.`);
}

function operationsOf(verb: string, path: string, lines: string[]): PatchOperation[] {
  const body = lines.slice(0, lines.findLastIndex((line) => line !== '') + 1);
  if (verb === 'Delete') return [{ kind: 'delete', path }];
  if (verb === 'Add') {
    const stray = body.find((line) => line !== '' && !line.startsWith('+'));
    if (stray) throw malformed(`in the new file ${path}, ${JSON.stringify(stray)} does not start with +`);
    return [{ kind: 'add', path, content: body.map((line) => `${line.slice(1)}\n`).join('') }];
  }
  const [from = path, to] = verb === 'Move' ? path.split(/ +-> +/) : [path, MOVE_TO.exec(body[0] ?? '')?.[1]];
  if (verb === 'Move' && !to) throw malformed('a move is written "*** Move File: OLD -> NEW"');
  const hunks = parseHunks(from, to && verb === 'Update' ? body.slice(1) : body);
  if (hunks.length === 0 && !to) throw malformed(`it has no changes for ${path}`);
  const operations: PatchOperation[] = hunks.length > 0 ? [{ kind: 'update', path: from, hunks }] : [];
  return to ? [...operations, { kind: 'move', path: from, to }] : operations;
}

function parseHunks(path: string, body: readonly string[]): Hunk[] {
  const emptyHunk = (): Hunk => ({ anchors: [], before: [], after: [], atEnd: false });
  const hasLines = ({ before, after }: Hunk): boolean => before.length + after.length > 0;
  let hunk = emptyHunk();
  const hunks = [hunk];
  for (const line of body) {
    if (line.startsWith('@@')) {
      if (hasLines(hunk)) {
        hunk = emptyHunk();
        hunks.push(hunk);
      }
      // Models also write `@@ hint @@`, and a unified diff's line numbers.
      const anchor = line.replace(/^@@( -[\d,]+ \+[\d,]+ @@)?|@@\s*$/g, '').trim();
      if (anchor) hunk.anchors.push(anchor);
    } else if (/^\*\*\* ?End of File/.test(line)) {
      hunk.atEnd = true;
    } else if (/^([ +-]|$)/.test(line)) {
      if (line[0] !== '+') hunk.before.push(line.slice(1));
      if (line[0] !== '-') hunk.after.push(line.slice(1));
    } else if (!line.startsWith('\\ No newline')) {
      throw malformed(`in ${path}, ${JSON.stringify(line)} does not start with a space, - or +`);
    }
  }
  return hunks.filter(hasLines);
}

/** Hunks apply in order, each after the one before. */
export function applyHunks(file: TextFile, hunks: readonly Hunk[], path: string): Buffer {
  const lines = file.lines;
  const splices: LineSplice[] = [];
  let cursor = 0;
  for (const [index, hunk] of hunks.entries()) {
    const { before, after } = hunk;
    const starts = placesOf(hunk, lines, cursor);
    const [start] = starts;
    const failure = `Nothing was changed: hunk ${index + 1} of ${path}`;
    if (start === undefined) {
      throw badCall(
        `${failure} is not in the file${cursor ? ' after the hunk before it' : ''}. ${nearestLines(lines, before)}`,
      );
    }
    // The same hunk, once for each place, is not ambiguous.
    const repeats = hunks.slice(index).filter((later) => later.before.join('\n') === before.join('\n')).length;
    if (starts.length > repeats) {
      const where = starts.slice(0, 5).map((line) => line + 1);
      throw badCall(`${failure} fits at lines ${where.join(', ')}. Add lines of context, or an @@ line above it.`);
    }
    cursor = start + before.length;
    splices.push({ start, count: before.length, lines: adapt(lines.slice(start, cursor), before, after) });
  }
  return file.spliceLines(splices);
}

function placesOf({ anchors, before, atEnd }: Hunk, lines: LineIndex, cursor: number): number[] {
  const anchor = anchorLine(anchors, lines, cursor);
  if (before.length === 0) {
    if (atEnd || anchors.length === 0) return [lines.length];
    return anchor === undefined ? [] : [Math.max(anchor + 1, cursor)];
  }
  if (atEnd) return findLines(lines, before, Math.max(cursor, lines.length - before.length));
  const anchored = anchor === undefined ? [] : findLines(lines, before, anchor).slice(0, 1);
  return anchored.length > 0 ? anchored : findLines(lines, before, cursor);
}

function anchorLine(anchors: readonly string[], lines: LineIndex, cursor: number): number | undefined {
  let found: number | undefined;
  for (const anchor of anchors) {
    const from = found ?? cursor;
    const line = findLines(lines, [anchor], from)[0] ?? lines.findIndex((text) => text.includes(anchor), from);
    if (line !== -1) found = line;
  }
  return found;
}
