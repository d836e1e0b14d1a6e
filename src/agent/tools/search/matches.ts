import { clipLine } from '../../../base/text/clip.ts';
import { runForTool } from '../commands.ts';
import type { ToolContext } from '../types.ts';
import type { SearchEngine } from './engines.ts';

type Line = { path: string; line: number; content: string };
/** A matching line, with the lines around it that were asked for. */
type Match = Line & { around: Line[] };

type Query = { pattern: string; offset: number; limit: number; context: number };

const MAX_LINE_CHARS = 500;

/** One page of the matches. Only the files on that page are read again. */
export async function readMatches(
  engine: SearchEngine,
  counts: readonly (readonly [path: string, count: number])[],
  query: Query,
  context: ToolContext,
): Promise<Match[]> {
  const end = query.offset + query.limit;
  const paths: string[] = [];
  let skip = query.offset;
  let seen = 0;
  for (const [path, count] of counts) {
    if (seen >= end) break;
    seen += count;
    if (seen <= query.offset) skip -= count;
    else paths.push(path);
  }
  if (paths.length === 0) return [];

  const around = query.context > 0 ? ['-C', String(query.context)] : [];
  const words = [...engine.grepWords(query.pattern), '-n', '-H', '-m', String(skip + query.limit), ...around, ...paths];
  const found = parse((await runForTool(context, words)).stdout, paths);
  const matches = paths.flatMap((path) => {
    const lines = found.get(path) ?? [];
    return lines.flatMap(({ isMatch, ...match }, index) => {
      if (!isMatch) return [];
      const near = lines.slice(Math.max(index - query.context, 0), index + query.context + 1);
      return {
        ...match,
        around: near.filter(({ line }) => line !== match.line && Math.abs(line - match.line) <= query.context),
      };
    });
  });
  return matches.slice(skip, skip + query.limit);
}

/** Reads `PATH:N:TEXT` and `PATH-N-TEXT`. A path can hold anything, so each is looked for by name. */
function parse(output: string, paths: readonly string[]): Map<string, (Line & { isMatch: boolean })[]> {
  const names = paths
    .toSorted((a, b) => b.length - a.length)
    .map((path) => path.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  const rows = output.matchAll(new RegExp(`(?<=^|\\n)(${names.join('|')})([:-])(\\d+)\\2([^\\n]*)`, 'g'));
  const found = new Map(paths.map((path) => [path, [] as (Line & { isMatch: boolean })[]]));
  for (const [, path = '', separator, line, text = ''] of rows) {
    const content = clipLine(text.replace(/^\ufeff|\r$/g, ''), MAX_LINE_CHARS);
    found.get(path)?.push({ path, line: Number(line), content, isMatch: separator === ':' });
  }
  return found;
}

/** Each path once, then `N: text` for a match and `N- text` for a line near one. */
export function formatMatches(matches: readonly Match[], nameOf: (path: string) => string): string {
  const files = new Map<string, Map<number, string>>();
  for (const { path, line, content, around } of matches) {
    const rows = files.get(path) ?? new Map<number, string>();
    files.set(path, rows);
    for (const near of around) if (!rows.has(near.line)) rows.set(near.line, `  ${near.line}- ${near.content}`);
    rows.set(line, `  ${line}: ${content}`);
  }
  const sorted = (rows: Map<number, string>): string[] => [...rows].sort((a, b) => a[0] - b[0]).map(([, row]) => row);
  return [...files].flatMap(([path, rows]) => [nameOf(path), ...sorted(rows)]).join('\n');
}
