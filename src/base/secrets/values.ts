export const MASK = '[redacted]';

/** From the first character of a secret to just past its last. */
export type Span = [start: number, end: number];

/** Anything shorter turns up in ordinary text by chance. */
export const MIN_DISTINCT_LENGTH = 8;

/** A value as programs commonly print it: as it is, line by line, in a URL, in JSON and in base64. */
export function spellingsOf(value: string): string[] {
  const bytes = Buffer.from(value);
  const derived = [
    ...value.split('\n').map((line) => line.trim()),
    encodeURIComponent(bytes.toString()),
    JSON.stringify(value).slice(1, -1),
    bytes.toString('base64'),
    // The last group of four depends on what follows the value, such as the line end that `echo` adds.
    bytes.subarray(0, bytes.length - (bytes.length % 3)).toString('base64'),
  ];
  return [value, ...derived.filter((spelling) => spelling.length >= MIN_DISTINCT_LENGTH)];
}

export function findValues(text: string, values: readonly string[]): Span[] {
  const spans: Span[] = [];
  for (const value of values) {
    for (let at = text.indexOf(value); at >= 0; at = text.indexOf(value, at + 1)) {
      spans.push([at, at + value.length]);
    }
  }
  return spans;
}

/** Spans that overlap become one mask. Text before `from` is left out. */
export function maskSpans(text: string, spans: Span[], from = 0): string {
  let masked = '';
  let done = from;
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    if (start >= done) masked += text.slice(done, start) + MASK;
    done = Math.max(done, end);
  }
  return masked + text.slice(done);
}
