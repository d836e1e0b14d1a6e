// The options that several drivers have, so that each means and says the same everywhere.
import * as z from 'zod/mini';

export { duration, modeWithOff, size } from '../../src/config/units.ts';

export const matching = (pattern: RegExp, error: string) => z.string({ error }).check(z.regex(pattern, { error }));

export const text = z.string().check(z.minLength(1));

/** YAML reads `8080` and `true` as other things than text. */
export const scalar = z.pipe(z.union([z.string(), z.number(), z.boolean()]), z.transform(String));

export const DEFAULT_IMAGE = 'node:22-bookworm';

export const image = z._default(
  matching(/^[a-zA-Z0-9][\w.:/@-]*$/, `expected an image such as ${DEFAULT_IMAGE}`),
  DEFAULT_IMAGE,
);

export const env = z.optional(z.record(matching(/^[A-Za-z_]\w*$/, "expected a variable's name"), scalar));
