import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDotenvEntry, parseDotenv } from '../../src/config/dotenv.ts';

test.each([
  ['A=1', '1'],
  ['export A = two words  ', 'two words'],
  ['A=abc#def # why', 'abc#def'],
  ['A= # nothing', ''],
  ['A=b=c==', 'b=c=='],
  ["A='$HOME \\n # kept'", '$HOME \\n # kept'],
  ['A="say \\"hi\\"\\n" # why', 'say "hi"\n'],
  ['A="two\nlines"', 'two\nlines'],
  ['# A=old\nA=1\nA=2\n', '2'],
])('%j gives %j', (text, value) => {
  expect(parseDotenv(text, '.env')).toEqual({ values: { A: value }, notices: [] });
});

test('a bad line is named without its content, and spoils no other', () => {
  expect(parseDotenv('A="x\ny"\nsk-pasted-alone\n\nB=2\nC="open\nD=“curly”\n', '.env')).toEqual({
    values: { A: 'x\ny', B: '2' },
    notices: [3, 6, 7].map(
      (line) => `.env:${line}: skipped, since it is not NAME=value, with any quotes straight and closed.`,
    ),
  });
});

test('any value that is written reads back', () => {
  const value = fc.string({ unit: fc.constantFrom(...'a "\'\\$#=\n\r\tné') });
  fc.assert(
    fc.property(value, (A) => expect(parseDotenv(formatDotenvEntry('A', A), '').values).toEqual({ A }) && true),
    { seed: 1 },
  );
});

test('a value with bytes that could not be decoded is skipped, but such a comment does no harm', () => {
  expect(parseDotenv('A=caf\ufffd\nB=1 # caf\ufffd\n', '.env')).toEqual({
    values: { B: '1' },
    notices: ['.env:1: skipped, since it is not UTF-8. Save the file as UTF-8.'],
  });
});
