import fc from 'fast-check';
import { expect, test } from 'vitest';
import { splitMessage } from '../../../src/frontends/gateway/split.ts';

const FAMILY = '👩‍👩‍👧‍👦';

test.each([
  { why: 'at a paragraph', text: 'first one\n\nab\ncd efgh', limit: 16, pieces: ['first one\n\n', 'ab\ncd efgh'] },
  { why: 'at a word', text: 'alpha beta gamma', limit: 12, pieces: ['alpha beta ', 'gamma'] },
  { why: 'not in a joined emoji', text: `abc${FAMILY}`, limit: 12, pieces: ['abc', FAMILY] },
  { why: 'not in a flag', text: '🇩🇪🇫🇷🇮🇹', limit: 10, pieces: ['🇩🇪🇫🇷', '🇮🇹'] },
  { why: 'not before an accent', text: 'abce\u0301f', limit: 4, pieces: ['abc', 'e\u0301f'] },
  { why: 'a character longer than a message', text: FAMILY, limit: 7, pieces: ['👩‍👩‍', '👧‍👦'] },
  { why: 'half a pair is replaced', text: 'a\ud83d', limit: 9, pieces: ['a\ufffd'] },
  { why: 'blanks are not sent', text: ' \n ', limit: 9, pieces: [] },
])('split: $why', ({ text, limit, pieces }) => {
  expect(splitMessage(text, limit)).toEqual(pieces);
});

test('any text comes through in order, in pieces that fit', () => {
  const bare = (text) => text.replace(/\s/g, '');
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme', maxLength: 80 }), fc.integer({ min: 2, max: 30 }), (text, limit) => {
      const pieces = splitMessage(text, limit);
      expect(bare(pieces.join(''))).toBe(bare(text));
      expect(pieces.filter((piece) => piece.length > limit || !piece.isWellFormed())).toEqual([]);
    }),
  );
});
