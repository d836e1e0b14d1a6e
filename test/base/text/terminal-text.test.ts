import { expect, test } from 'vitest';
import { PlainText } from '../../../src/base/text/terminal-text.ts';

test.each([
  ['colours', '\x1b[1;31mred\x1b[0m\r\n', 'red\n'],
  ['a title and a link', '\x1b]0;title\x07\x1b]8;;file:///a\x1b\\a\x1b]8;;\x1b\\\r\n', 'a\n'],
  ['a progress bar', '\r10%\r\x1b[K99%\r\n', '10%\n99%\n'],
  ['empty lines', 'a\r\n\r\nb\r\r\n', 'a\n\nb\n'],
  ['moves between words', '\x1b[2;1Ha\x1b[3Cb\x1b[3;1Hc\x1b(B\x07\r\n', 'a b\nc\n'],
])('%s come out the same wherever the pieces are cut', (_, sent, expected) => {
  for (let cut = 0; cut <= sent.length; cut++) {
    const plain = new PlainText();
    expect(plain.add(sent.slice(0, cut)) + plain.add(sent.slice(cut)), `cut at ${cut}`).toBe(expected);
  }
});

test('a sequence that never ends does not hold all later output back', () => {
  const plain = new PlainText();
  expect(plain.add('\x1b]0;') + plain.add(`${'x'.repeat(10_000)}end`)).toContain('end');
});
