import { expect, test } from 'vitest';
import { retryAfterMs } from '../../src/base/waiting.ts';

test.each([
  ['2', 2000],
  ['0.5', 500],
  ['Wed, 21 Oct 2015 07:28:00 GMT', 0],
  ['soon', undefined],
  [null, undefined],
])('Retry-After: %s', (header, milliseconds) => expect(retryAfterMs(header)).toBe(milliseconds));
