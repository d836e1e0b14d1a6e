import { findValues, maskSpans, spellingsOf } from './values.ts';

export type Masker = {
  /** What is safe to pass on. Bytes that may be the start of a secret wait for the next call. */
  push(chunk: Uint8Array): Buffer;
  /** What was still waiting. */
  end(): Buffer;
};

/** Masks the given values in one stream of bytes, wherever its chunks are cut. Other bytes pass unchanged. */
export function createMasker(secrets: readonly string[]): Masker {
  // Latin-1 has one character for each byte, so output that is not UTF-8 survives.
  const spellings = secrets.filter((secret) => secret.trim()).flatMap(spellingsOf);
  const values = [...new Set(spellings)].map((spelling) => Buffer.from(spelling).toString('latin1'));
  let held = '';
  /** How much of `held` is under a mask that has already gone out. */
  let covered = 0;

  function release(text: string, upTo: number): Buffer {
    const spans = findValues(text, values).filter(([start]) => start < upTo);
    const out = maskSpans(text.slice(0, upTo), spans, covered);
    covered = spans.reduce((furthest, [, end]) => Math.max(furthest, end), Math.max(covered, upTo)) - upTo;
    held = text.slice(upTo);
    return Buffer.from(out, 'latin1');
  }

  return {
    push(chunk) {
      const text = held + Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength).toString('latin1');
      return release(text, Math.min(text.length, ...values.map((value) => startOfUnfinished(text, value))));
    },
    end: () => release(held, held.length),
  };
}

/** Where the text ends in the beginning of the value; else its length. */
function startOfUnfinished(text: string, value: string): number {
  const first = value.charAt(0);
  for (let at = text.indexOf(first, text.length - value.length + 1); at >= 0; at = text.indexOf(first, at + 1)) {
    if (value.startsWith(text.slice(at))) return at;
  }
  return text.length;
}
