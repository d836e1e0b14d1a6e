import fc from 'fast-check';
import { expect, test } from 'vitest';
import { OutputCapture } from '../../src/sandbox/capture.ts';

test('keeps a head and a tail of whole characters, however the bytes arrive, and counts the rest', () => {
  const property = fc.property(
    fc.string({ unit: fc.constantFrom('a', 'é', '日', '😀'), maxLength: 200, size: 'max' }),
    fc.integer({ min: 1, max: 50 }),
    (text, step) => {
      const bytes = Buffer.from(text);
      const capture = new OutputCapture(64);
      for (let at = 0; at < bytes.length; at += step) capture.add(bytes.subarray(at, at + step));
      expect(capture.truncated).toBe(bytes.length > 64);
      if (!capture.truncated) return void expect(String(capture)).toBe(text);
      const [, head, missing, tail] = /^(.+)\n\[… (\d+) bytes left out …\]\n(.+)$/.exec(String(capture));
      expect([text.startsWith(head), text.endsWith(tail)]).toEqual([true, true]);
      expect(Buffer.byteLength(head + tail) + Number(missing)).toBe(bytes.length);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});
