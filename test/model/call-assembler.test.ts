import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addFragment } from '../../src/model/wires/chat-completions.ts';

const [A, B] = ['{"p":"a"}', '{"p":"b"}'];
const _ = undefined;

function assemble(fragments) {
  const calls = [];
  for (const [index, id, name, args] of fragments)
    addFragment(calls, { index, id, function: { name, arguments: args } });
  return calls.map((call) => `${call.id} ${call.name} ${call.arguments}`);
}

// biome-ignore format: one case a line
test.each([
  ['two whole calls at index 0', [[0, '1', 'f', A], [0, '2', 'f', B]], [`1 f ${A}`, `2 f ${B}`]],
  ['the same, with no ids', [[0, _, 'f', A], [0, _, 'f', B]], [` f ${A}`, ` f ${B}`]],
  ['the same, with one id', [[0, '1', 'f', A], [0, '1', 'f', B]], [`1 f ${A}`, `1 f ${B}`]],
  ['the same, in pieces', [[0, _, 'f', ''], [0, _, _, A], [0, _, 'f', ''], [0, _, _, B]], [` f ${A}`, ` f ${B}`]],
  ['the same, the first with no arguments', [[0, '1', 'f', '{}'], [0, '2', 'g', B]], ['1 f {}', `2 g ${B}`]],
  ['no index at all', [[_, '1', 'f', '{"p":'], [_, _, _, '"a"}'], [_, '2', 'f', B]], [`1 f ${A}`, `2 f ${B}`]],
  ['interleaved by index', [[0, '1', 'f', '{"p":'], [1, '2', 'f', '{"p":'], [0, _, _, '"a"}'], [1, _, _, '"b"}']], [`1 f ${A}`, `2 f ${B}`]],
  ['interleaved by id', [[0, '1', 'f', ''], [0, '2', 'f', ''], [0, '1', _, A], [0, '2', _, B]], [`1 f ${A}`, `2 f ${B}`]],
  ['id and name on every piece', [[0, '1', 'f', '{"p":'], [0, '1', 'f', '"a"}'], [0, '1', 'f', '']], [`1 f ${A}`]],
  ['a new id on every piece', [[0, '1', 'f', '{"p":'], [0, '2', '', '"a"}']], [`1 f ${A}`]],
  ['a new index on every piece', [[0, '1', 'f', '{"p":'], [1, _, _, '"a"}']], [`1 f ${A}`]],
  ['the name after the id', [[0, '1', null, null], [0, null, 'f', A]], [`1 f ${A}`]],
  ['a placeholder first', [[0, '1', 'f', '{}'], [0, _, _, A]], [`1 f ${A}`]],
  ['the whole call again at the end', [[0, '1', 'f', '{"p":'], [0, _, _, '"a"}'], [0, '1', 'f', A]], [`1 f ${A}`]],
  ['the arguments again at the end', [[0, '1', 'f', A], [0, _, _, A]], [`1 f ${A}`]],
  ['arguments as an object', [[0, '1', 'f', { p: 'a' }]], [`1 f ${A}`]],
])('%s', (_why, fragments, expected) => {
  expect(assemble(fragments)).toEqual(expected);
});

test('a well-behaved stream comes out whole wherever it is cut', () => {
  const args = fc.dictionary(fc.string(), fc.jsonValue()).map((value) => JSON.stringify(value));
  fc.assert(
    fc.property(fc.array(args, { maxLength: 3 }), fc.integer({ min: 1, max: 9 }), (all, size) => {
      const fragments = all.flatMap((text, index) => [
        [index, `c${index}`, 'f', ''],
        ...text.match(new RegExp(`.{1,${size}}`, 'gs')).map((piece) => [index, _, _, piece]),
      ]);
      expect(assemble(fragments)).toEqual(all.map((text, index) => `c${index} f ${text}`));
    }),
    { seed: 1 },
  );
});
