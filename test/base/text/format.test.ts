import { expect, test } from 'vitest';
import { table, visible } from '../../../src/base/text/format.ts';

test.each([
  { why: 'an escape sequence', text: 'a\x1b[2Kb', shown: 'a\\e[2Kb' },
  { why: 'a change of direction', text: 'a\u202eb', shown: 'a\\u{202e}b' },
  { why: 'a tag character, which a model reads and a person cannot see', text: 'a\u{e0041}', shown: 'a\\u{e0041}' },
  { why: 'ordinary text', text: 'é 日 😀', shown: 'é 日 😀' },
])('shows $why', ({ text, shown }) => {
  expect(visible(text)).toBe(shown);
});

test('columns line up after wide characters and accents', () => {
  const rows = ['朝の', '🚀', 'e\u0301', 'abcde'].map((cell) => [cell, '|']);
  expect(table(rows)).toBe('朝の   |\n🚀     |\ne\u0301      |\nabcde  |\n');
});
