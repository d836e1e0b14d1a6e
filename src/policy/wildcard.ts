import { NUMBER, ONE, SET_CLOSE, SET_OPEN, SETUP_CODE, STAR, UNKNOWN } from './placeholders.ts';

function inSet(set: string, char: string): boolean {
  if (set.includes(':')) return true;
  const negated = set[0] === '!' || set[0] === '^';
  for (let at = negated ? 1 : 0; at < set.length; at++) {
    const low = set.charAt(at);
    const isRange = set[at + 1] === '-' && at + 2 < set.length;
    if (isRange) at += 2;
    if (char >= low && char <= set.charAt(at)) return !negated;
  }
  return negated;
}

/** How much of the pattern one character uses up: 0 when it does not match. */
function step(pattern: string, at: number, char: string): number {
  const wanted = pattern[at];
  if (wanted === char || wanted === ONE) return 1;
  if (wanted === NUMBER) return char >= '0' && char <= '9' ? 1 : 0;
  if (wanted !== SET_OPEN) return 0;
  const close = pattern.indexOf(SET_CLOSE, at);
  return close > 0 && inSet(pattern.slice(at + 1, close), char) ? close - at + 1 : 0;
}

export const isAnyText = (char: string | undefined): boolean =>
  char === STAR || char === UNKNOWN || char === SETUP_CODE;

/** Matches a pattern whose globs are placeholders. Unlike a regular expression, it never takes exponential time. */
export function wildcard(pattern: string, text: string): boolean {
  let inPattern = 0;
  let inText = 0;
  let lastStar = -1;
  let resumeAt = 0;
  while (inText < text.length) {
    if (isAnyText(pattern[inPattern])) {
      lastStar = inPattern++;
      resumeAt = inText;
      if (inPattern === pattern.length) return true;
      continue;
    }
    const used = step(pattern, inPattern, text.charAt(inText));
    if (used > 0) {
      inPattern += used;
      inText++;
    } else if (lastStar < 0) return false;
    else {
      inPattern = lastStar + 1;
      inText = ++resumeAt;
    }
  }
  while (isAnyText(pattern[inPattern])) inPattern++;
  return inPattern === pattern.length;
}
