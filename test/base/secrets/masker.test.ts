import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createMasker } from '../../../src/base/secrets/masker.ts';

function mask(secrets, chunks) {
  const masker = createMasker(secrets);
  return Buffer.concat([...chunks.map((chunk) => masker.push(Buffer.from(chunk))), masker.end()]);
}

test('a value is caught wherever it is cut, and other bytes pass', () => {
  const around = (text) => Buffer.concat([Buffer.of(0xff, 0), Buffer.from(text), Buffer.of(0xc3)]);
  const bytes = around('sécret-1');
  for (let cut = 0; cut <= bytes.length; cut += 1) {
    expect(mask(['sécret-1'], [bytes.subarray(0, cut), bytes.subarray(cut)])).toEqual(around('[redacted]'));
  }
});

test('only what may begin a secret is held back', () => {
  const masker = createMasker(['hunter2', '']);
  expect(String(masker.push(Buffer.from('Ready> ')))).toBe('Ready> ');
  expect(String(masker.push(Buffer.from('a hunt')))).toBe('a ');
  expect(String(masker.end())).toBe('hunt');
});

test('single lines of a value, and its base64, are masked', () => {
  const output = `second-line\r\n${btoa('hunter-22\n')}`;
  expect(String(mask(['first-line\nsecond-line', 'hunter-22'], [output]))).toBe('[redacted]\r\n[redacted]Cg==');
});

test('however secrets overlap, the cuts make no difference and no secret is left', () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom('x', 'y', 'z'), minLength, maxLength: 6 });
  fc.assert(
    fc.property(fc.array(text(1), { maxLength: 3 }), fc.array(text(0)), (secrets, chunks) => {
      const masked = String(mask(secrets, chunks));
      expect(masked).toBe(String(mask(secrets, [chunks.join('')])));
      expect(secrets.filter((secret) => masked.includes(secret))).toEqual([]);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
