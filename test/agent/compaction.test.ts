import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cutPoint } from '../../src/agent/compaction.ts';
import { call } from '../support/agent-task.ts';
import { agentBench } from './agent-bench.ts';

const OVERFLOW = {
  error: { status: 400, code: 'context_length_exceeded', message: 'maximum context length exceeded' },
};
const files = { big: `${'word '.repeat(20)}\n`.repeat(30) };
const config = { auxiliary: { compression: { model: 'small', context_length: 2000 } } };
const sizeOf = ({ body }) => Math.ceil(JSON.stringify(body).length / 4);

/** Reads twice in each of eight turns, as an endpoint whose context holds `limit` tokens. */
function reader(limit) {
  let turns = 0;
  let summaries = 0;
  const read = call('read_file', { path: 'big' }).toolCalls;
  return (request) => {
    if (sizeOf(request) > (request.model === 'small' ? 2000 : limit)) return OVERFLOW;
    if (request.model === 'small') return `Summary ${++summaries}.`;
    return {
      ...(++turns > 8 ? { text: 'Done' } : { toolCalls: [...read, ...read] }),
      usage: { input: sizeOf(request) },
    };
  };
}

test('near the limit the start is summarised by the compression model, and a resumed agent has the same', async () => {
  const { send, server, agent, open, events } = await agentBench(reader(10_000), {
    files,
    config,
    contextLength: 10_000,
  });
  const result = await send('Read it, and never edit it');

  expect(result).toMatchObject({ status: 'completed', turns: 9, usage: { byRole: { compression: {} } } });
  expect(Math.max(...server.requests.map(sizeOf))).toBeLessThan(10_000);
  const compactions = events.filter(({ type }) => type === 'compaction');
  expect(compactions.length).toBeGreaterThan(1);
  for (const { tokensBefore, tokensAfter } of compactions) expect(tokensAfter).toBeLessThan(tokensBefore / 2);
  const summaries = server.requests.filter(({ model }) => model === 'small');
  expect(summaries[1].last.content).toContain('Summary 1.');
  expect(agent.messages[0].content).toMatch(
    new RegExp(`Summary ${summaries.length}\\..*Read it, and never edit it$`, 's'),
  );
  expect((await open({ resume: agent.conversationId })).messages).toEqual(agent.messages);
});

test('an overflow that was not foreseen is compacted too', async () => {
  const { send, server } = await agentBench(reader(7000), { files, config });
  expect(await send('Read it')).toMatchObject({ status: 'completed', answer: 'Done' });
  expect(server.requests.some((request) => sizeOf(request) > 7000)).toBe(true);
});

test("behind OpenRouter, a provider's overflow is compacted, also when the summary's own request is too long", async () => {
  const read = reader(7000);
  const script = (request) => {
    if (request.tools.length > 0) return read(request);
    return sizeOf(request) > 1500 ? OVERFLOW : 'A summary.';
  };
  const { send, server } = await agentBench(script, { files, provider: 'openrouter' });
  expect(await send('Read it')).toMatchObject({ status: 'completed', answer: 'Done' });
  expect(server.requests.some((request) => request.tools.length === 0 && sizeOf(request) > 1500)).toBe(true);
});

test('a message that can never fit is an error, not a loop', async () => {
  const { send, server } = await agentBench(() => OVERFLOW);
  await expect(send('huge')).rejects.toThrow(/too long/);
  expect(server.requests).toHaveLength(1);
});

const CUT = { text: 'The user asked for', cutShort: true };

test.each([
  { replies: [''], error: /empty summary/ },
  { replies: [CUT, CUT], error: /output limit before the summary's end/ },
])('a failed summary loses nothing: $error', async ({ replies, error }) => {
  const { send, agent } = await agentBench(['One', 'Two', ...replies]);
  for (const text of ['1', '2']) await send(text);
  await expect(agent.compact()).rejects.toThrow(error);
  expect(agent.messages.map(({ content }) => content)).toEqual(['1', 'One', '2', 'Two']);
});

test('a summary that was cut short is asked for again, shorter', async () => {
  const { send, agent, server } = await agentBench(['One', 'Two', CUT, 'All of it.']);
  for (const text of ['1', '2']) await send(text);
  await agent.compact();
  expect(server.requests.slice(2).map(({ last }) => last.content.match(/(\d+) words/)[1])).toEqual(['1500', '500']);
  expect(agent.messages[0].content).toMatch(/\nAll of it\.$/);
});

test('no cut parts a call from its results', () => {
  const message = fc.record({
    role: fc.constantFrom('user', 'assistant', 'tool'),
    content: fc.string(),
    toolCalls: fc.constant([]),
  });
  fc.assert(
    fc.property(fc.array(message), fc.nat(60), (messages, keep) => messages[cutPoint(messages, keep)]?.role !== 'tool'),
  );
});
