import * as z from 'zod/mini';
import { parseDuration, parseSize } from '../base/quantities.ts';

// Code that needs no schema imports these from quantities.ts, and so does not load zod.
export { parseDuration, parseSize };

// Node's timers fire at once when given more than 2^31 ms, which is just under 25 days.
const LONGEST_MS = 24 * 86_400_000;
const MEBIBYTE = 1024 ** 2;

function quantity(expected: string, parse: (written: string | number) => number | undefined) {
  return z.pipe(
    z.union([z.number(), z.string()], { error: expected }),
    z.transform((written, context) => {
      const amount = parse(written);
      if (amount === undefined) context.issues.push({ code: 'custom', message: expected, input: written });
      return amount ?? 0;
    }),
  );
}

/** `30s`, `5m` or bare seconds, to milliseconds. */
export const duration = quantity('expected seconds or a time such as 30s or 5m, above 0 and up to 24d', (written) => {
  const milliseconds = parseDuration(written);
  return milliseconds && milliseconds <= LONGEST_MS ? milliseconds : undefined;
});

/** `512m` or `4g`, to bytes. Less than 1m is refused: `memory: 4096` is meant as megabytes far more often than not. */
export const size = quantity('expected a size with its unit, such as 512m or 4g', (written) => {
  const bytes = parseSize(written);
  return bytes !== undefined && bytes >= MEBIBYTE ? bytes : undefined;
});

/** One of some words, among them `off`, which tools that follow YAML 1.1 save as `false`. */
export function modeWithOff<const Mode extends string>(modes: readonly [Mode, ...Mode[]]) {
  return z.pipe(
    z.literal([...modes, 'off' as const, false as const]),
    z.transform((mode) => (mode === false ? ('off' as const) : mode)),
  );
}
