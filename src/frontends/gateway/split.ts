import { startOf } from '../../base/text/clip.ts';

const characters = new Intl.Segmenter(undefined, { granularity: 'grapheme' });

function firstPiece(text: string, limit: number): string {
  if (text.length <= limit) return text;
  // Two units more, to see whether the character at the limit goes on.
  const segments = characters.segment(text.slice(0, limit + 2));
  const breaks = ['\n\n', '\n', ' '].map((gap) => text.slice(0, limit).lastIndexOf(gap) + gap.length);
  const end = breaks.find((at) => at > limit / 2) ?? limit;
  // A pile of combining marks can be longer than a whole message.
  return text.slice(0, segments.containing(end)?.index) || startOf(text, limit);
}

/** Pieces of at most `limit` UTF-16 units, cut at a paragraph, a line or a word where one is near. None is blank. */
export function splitMessage(text: string, limit: number): string[] {
  const pieces: string[] = [];
  // Through UTF-8 and back, which replaces half a surrogate pair.
  for (let rest = Buffer.from(text).toString(); rest; ) {
    const piece = firstPiece(rest, limit);
    if (piece.trim()) pieces.push(piece);
    rest = rest.slice(piece.length);
  }
  return pieces;
}
