import { expect, test } from 'vitest';
import { withoutInlineReasoning } from '../../src/model/inline-reasoning.ts';

/** The reply's content, and what a front end is left showing. */
async function through(chunks, cutShort = false) {
  const complete = withoutInlineReasoning({
    async complete({ onText, onRetry }) {
      onText('<think>an attempt that failed');
      onRetry('It broke off.');
      for (const chunk of chunks) onText(chunk);
      return { message: { role: 'assistant', content: chunks.join(''), toolCalls: [] }, cutShort };
    },
  });
  let shown = '';
  let everShown = '';
  const onText = (text) => {
    shown += text;
    everShown += text;
  };
  const onRetry = () => {
    shown = '';
  };
  const { message } = await complete({ onText, onRetry });
  return { content: message.content, shown, everShown };
}

const splits = (text) => [[...text], ...[...text].map((_, at) => [text.slice(0, at), text.slice(at)])];

test.each([
  ['<think>plan</think>Four.', 'Four.'],
  ['\n<think>\nplan with ` and <b>\n</think>\n\nFour.', 'Four.'],
  ['<think></think>\n<think>more</think> Four.', 'Four.'],
  ['<thinking>plan</thinking>Four.', 'Four.'],
  ['[THINK]plan[/THINK]Four.', 'Four.'],
  ['One.\n<think>plan</think>Two.', 'One.\nTwo.'],
  ['<think>plan</think>', ''],
  ['<think>never closed', ''],
  ['<think>plan</think>Use `<think>` and `</think>`.', 'Use `<think>` and `</think>`.'],
  ...[
    ' goes on from a cut',
    'a < b, c[0] <thin',
    'Models put it in <think>…</think> tags.',
    'It ends at </think> as a rule.',
    'Like so:\n```\n<think>x</think>\n```\n',
    'The tag is:\n<think>\nand it stays open.',
  ].map((text) => [text, text]),
])('%j gives %j, wherever the chunks end', async (text, answer) => {
  for (const chunks of splits(text)) {
    expect(await through(chunks)).toEqual({ content: answer, shown: answer, everShown: answer });
  }
});

test.each(['plan\n</think>\n\nFour.', 'plan.</think>Four.', 'plan. </think>\nFour.', '</think>Four.'])(
  'a closing tag alone voids what came before it: %j',
  async (text) => {
    for (const chunks of splits(text))
      expect(await through(chunks)).toMatchObject({ content: 'Four.', shown: 'Four.' });
  },
);

test('a block that the length limit cut is still reasoning', async () => {
  expect(await through(['One.\n<think>pla'], true)).toMatchObject({ content: 'One.\n', everShown: 'One.\n' });
});
