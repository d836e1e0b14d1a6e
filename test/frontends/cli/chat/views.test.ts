import { stripVTControlCharacters } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { summaryMessage } from '../../../../src/agent/compaction.ts';
import { Answer } from '../../../../src/frontends/cli/chat/answer.ts';
import { TerminalQuestions } from '../../../../src/frontends/cli/chat/questions.ts';
import { wrapped } from '../../../../src/frontends/cli/chat/style.ts';
import { OutputTail, Transcript } from '../../../../src/frontends/cli/chat/transcript.ts';
import { prompts } from '../../../../src/frontends/cli/prompt.ts';

function shown(...pieces) {
  const answer = new Answer();
  const lines = [...pieces.flatMap((piece) => answer.add(piece, 60)), ...answer.end(60)];
  return lines.map(stripVTControlCharacters).join('\n').trim();
}

test.each([
  'Edit __init__.py and _config_.yml',
  'Match src/*.ts, src/**/*.md and 2*3*4',
  'Use a\\.b in C:\\_x',
  'Array<string> and <b>this</b> &#27;[2J',
  'Steps:\n1. one\n2. two\n- three',
  '[1]: http://example.com/a',
  '```make\nall:\n\tcc **a**\n\n~~~\n```',
])('an answer keeps every character of %j', (text) => {
  expect(shown(text)).toBe(text);
});

test('a link shows where it leads', () => {
  expect(shown('[the **docs**](http://example.com/a_b)')).toContain('http://example.com/a_b');
});

test('an answer is the same however it is split, and holds no control character', () => {
  const piece = fc.constantFrom(
    'a',
    ' ',
    '\n',
    '\r\n',
    '```',
    '- ',
    '> ',
    '*',
    '\x1b[2J',
    '\x9b',
    '\u202e',
    '\x07',
    '|',
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 40 }), (pieces) => {
      expect(shown(...pieces.join(''))).toBe(shown(pieces.join('')));
      const answer = new Answer();
      const lines = [...answer.add(pieces.join(''), 60), ...answer.preview(60)];
      expect(lines.join('')).not.toMatch(/[\p{Cc}\p{Bidi_Control}](?<![\n\t])/u);
    }),
  );
});

test("of long output, the end is shown, with a progress bar's last state", () => {
  const tail = new OutputTail();
  tail.add('line\n'.repeat(100_000));
  tail.add('10%\r\x1b[32m100%\x1b[0m\r\nbell\x07');
  const lines = tail.lines();
  expect([lines[0], ...lines.slice(-2)]).toEqual(['  │ … 99,992 earlier lines', '  │ 100%', '  │ bell\\u{7}']);
});

test('a password is taken in place, and never shown', async () => {
  const printed = [];
  const questions = new TerminalQuestions({ print: (lines) => printed.push(...lines) });
  const { askPerson } = prompts((dialogue) => questions.ask({ ...dialogue, signal: new AbortController().signal }));
  const answer = askPerson({ kind: 'secret', text: 'Password for sudo:' });
  expect(questions.press('x')).toBe(false);
  await expect.poll(() => questions.render(80), { timeout: 60_000 }).toBeDefined();
  for (const key of ['h', 'u', '\x1b[200~nter2\x1b[201~']) questions.press(key);
  printed.push(...questions.render(80));
  questions.press('\r');
  expect(await answer).toBe('hunter2');
  expect(printed.join('\n')).toContain('Password for sudo:');
  expect(printed.join('\n')).not.toContain('nter2');
});

test.each([
  {
    line: 'Confined: files and processes, but not the network.',
    lines: ['Confined: files and processes,', 'but not the network.'],
  },
  { line: '/new  start an empty conversation here', lines: ['/new  start an empty', '      conversation here'] },
  { line: '/model [NAME [PROVIDER]]  show or change it', lines: ['/model [NAME [PROVIDER]]', '  show or change it'] },
  { line: `名前  ${'あ'.repeat(14)}`, lines: [`名前  ${'あ'.repeat(12)}`, '      ああ'] },
])('a long line breaks between words, under its last cell: $line', ({ line, lines }) => {
  expect(wrapped(line, 30)).toEqual(lines);
});

test("a resumed chat does not show Cordon's words to the model as the person's", () => {
  const printed = [];
  const requests = [
    summaryMessage('They asked.', 'old'),
    '[The user put these files back.]\nnew',
    '[Your reply was cut off.]',
  ];
  const messages = requests.map((content) => ({ role: 'user', content }));
  new Transcript({ width: 80, print: (lines) => printed.push(...lines) }).replay(messages, []);
  expect(printed.filter(Boolean)).toEqual(['… a summary stands for the messages before these', '› new']);
});
