import { findShapes } from './shapes.ts';
import { findValues, MIN_DISTINCT_LENGTH, maskSpans, spellingsOf } from './values.ts';

/** Variables with a credential's name often hold a path, a switch or a default that everybody knows. */
const NOT_SECRET = /^(~?\/[a-z.]+\/[\w.@/-]+|postgres|password|changeme|localhost|disabled|required|undefined)$/;

/** Masks the known values, and whatever has the shape of a secret. It takes time in proportion to the text. */
export function createRedactor(knownValues: readonly string[]): (text: string) => string {
  const secrets = knownValues
    // Of a URL only the password is secret. Its host belongs in the record.
    .map((value) => /^[\w+]+:\/\/[^\s/:@]*:([^\s/]+)@[^\s@?]*$/.exec(value)?.[1] ?? value)
    .filter((value) => value.trim().length >= MIN_DISTINCT_LENGTH && !NOT_SECRET.test(value));
  const values = [...new Set(secrets.flatMap(spellingsOf))];
  return (text) => maskSpans(text, findValues(text, values).concat(findShapes(text)));
}
