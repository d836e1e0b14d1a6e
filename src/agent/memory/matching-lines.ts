import { clipLine } from '../../base/text/clip.ts';

const MAX_LINES = 3;
const WIDTH = 200;

/** The part of a long line around its best match. The pieces overlap, so that a phrase is whole in one of them. */
function excerpt(line: string, scoreOf: (text: string) => number): string {
  if (line.length <= WIDTH) return line;
  let best = { start: 0, score: 0 };
  for (let start = 0; start < line.length; start += WIDTH / 2) {
    const score = scoreOf(line.slice(start, start + WIDTH));
    if (score > best.score) best = { start, score };
  }
  const rest = line.slice(best.start).replace(/^[\udc00-\udfff]/, '');
  return (best.start > 0 ? '...' : '') + clipLine(rest, WIDTH);
}

/** The few lines that score highest, in their order. */
export function matchingLines(text: string, scoreOf: (text: string) => number): string[] {
  return text
    .split(/\r\n?|\n/)
    .map((line, at) => ({ line, at, score: scoreOf(line) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .slice(0, MAX_LINES)
    .sort((a, b) => a.at - b.at)
    .map(({ line }) => excerpt(line.trim(), scoreOf));
}
