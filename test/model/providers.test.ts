import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { resolveEndpoint } from '../../src/model/endpoint.ts';
import { ContextOverflowError } from '../../src/model/failure.ts';
import { openModel } from '../../src/model/open.ts';
import { modelServer, TRANSPORTS } from '../support/model-server.ts';

const tools = [{ name: 'read_file', description: 'Reads.', parameters: { type: 'object', properties: {} } }];
const user = (content) => ({ role: 'user', content });
const said = (content) => ({ role: 'assistant', content, toolCalls: [] });
const called = (id, more = {}) => [
  { role: 'assistant', content: '', toolCalls: [{ id, name: 'read_file', arguments: '{}' }], ...more },
  { role: 'tool', toolCallId: id, content: 'text' },
];
const read = (thinking = undefined) => ({ name: 'read_file', thinking });
const thinks = ({ index }) => ({ thinking: `thought-${index}`, text: 'Looking.', toolCalls: [read()] });
const thoughtsIn = ({ body }) => JSON.stringify(body).match(/thought-\d+/g) ?? [];

/** A conversation that answers each call, and keeps its messages as JSON, as the store does. */
async function talk(script, { provider = undefined, messages = [], ...main } = {}) {
  const server = await modelServer(script, { provider });
  const chat = {
    server,
    messages: [user('hello'), ...messages],
    system: 'Be brief.',
    tools,
    model: undefined,
    onRetry: vi.fn(),
    last: () => server.requests.at(-1),
    async reopen(more = {}) {
      chat.model = await openModel('main', server.settings({ ...main, ...more }), {});
    },
    async step(text = undefined) {
      if (text) chat.messages.push(user(text));
      const { message } = await chat.model.complete(chat);
      const results = message.toolCalls.map(({ id }) => ({ role: 'tool', toolCallId: id, content: 'text' }));
      chat.messages.push(JSON.parse(JSON.stringify(message)), ...results);
      return message;
    },
  };
  await chat.reopen();
  return chat;
}

describe('OpenAI', () => {
  test.each([
    { main: { provider: 'openai' }, transport: 'responses' },
    { main: {}, transport: 'responses' },
    { main: { baseUrl: 'https://eu.api.openai.com/v1' }, transport: 'responses' },
    { main: { provider: 'openai', transport: 'chat_completions' }, transport: 'chat_completions' },
    { main: { provider: 'openai', extraBody: { seed: 1 } }, transport: 'chat_completions' },
    { main: { provider: 'openai' }, env: { OPENAI_BASE_URL: 'http://lan.test/v1' }, transport: 'chat_completions' },
  ])('$main with $env speaks $transport', ({ main, env, transport }) => {
    const settings = { main: { model: 'gpt-6-sol', ...main }, providers: {}, prices: {} };
    expect(resolveEndpoint('main', settings, { OPENAI_API_KEY: 'k', ...env }).transport).toBe(transport);
  });

  test('a server that asks for responses gets it from then on, with each phase sent back', async () => {
    const chat = await talk([{ text: 'Looking.', toolCalls: [read('thought-0')] }, 'Done.', 'Again.'], {
      provider: 'openai',
    });
    for (const text of [undefined, undefined, 'more']) await chat.step(text);
    expect(chat.server.paths).toEqual(['/v1/chat/completions', ...Array(3).fill('/v1/responses')]);
    expect(chat.onRetry.mock.calls).toEqual([[expect.stringContaining('`transport: responses`')]]);
    expect(chat.last().body.input.map((item) => item.phase ?? item.role ?? item.type)).toEqual(
      'user commentary reasoning function_call function_call_output final_answer user'.split(' '),
    );
  });

  test('commentary and the answer in one reply are read apart, and go back apart', async () => {
    const events = Object.entries({ commentary: 'Checking.', final_answer: 'It passes.' }).flatMap(([phase, text]) => [
      { type: 'response.output_text.delta', delta: text },
      { type: 'response.output_item.done', item: { type: 'message', phase, content: [{ type: 'output_text', text }] } },
    ]);
    const done = { type: 'response.completed', response: { status: 'completed' } };
    const chat = await talk([{ events: [...events, done] }, 'ok'], { transport: 'responses' });
    const { onText } = Object.assign(chat, { onText: vi.fn() });
    expect((await chat.step()).content).toBe('Checking.\n\nIt passes.');
    expect(onText.mock.calls.join('')).toBe('Checking.\n\nIt passes.');
    await chat.step('more');
    expect(chat.last().body.input.slice(1, 3)).toEqual([
      { role: 'assistant', content: 'Checking.', phase: 'commentary' },
      { role: 'assistant', content: 'It passes.', phase: 'final_answer' },
    ]);
  });

  test('a model that is only on responses is found there', async () => {
    const error = {
      status: 404,
      message: 'This model is only supported in v1/responses and not in v1/chat/completions.',
    };
    const chat = await talk(({ transport }) => (transport === 'responses' ? 'hi' : { error }));
    expect((await chat.step()).content).toBe('hi');
  });

  test.each([
    { why: 'the config names the transport', main: { transport: 'chat_completions' } },
    { why: 'the server has no such route', main: {} },
  ])('the setting is named when $why', async ({ main }) => {
    const chat = await talk({ error: { status: 404, message: 'Not Found' } }, { provider: 'openai', ...main });
    await expect(chat.step()).rejects.toThrow(/400: Function tools.*Set `model.transport: responses`/);
  });
});

describe("Claude's thinking", () => {
  const claude = { transport: 'anthropic_messages' };

  test('goes back between the calls, as it came', async () => {
    const chat = await talk([{ thinking: 'a', text: 'So.', toolCalls: [read(), read('b')] }, 'Done.'], claude);
    await chat.step();
    await chat.step();
    const types = chat.last().body.messages[1].content.map(({ type }) => type);
    expect(types).toEqual(['thinking', 'text', 'tool_use', 'thinking', 'tool_use']);
  });

  const CHANGES = {
    'a summary': (chat) => chat.messages.splice(0, 3, user('A summary.')),
    'a new system prompt': (chat) => (chat.system += ' Remember this.'),
    'another tool': (chat) => (chat.tools = [...chat.tools, { ...tools[0], name: `tool_${chat.tools.length}` }]),
    'a redacted message': (chat) => (chat.messages[0] = user('[redacted]')),
  };

  test.each(Object.keys(CHANGES))('is left out after %s, and what follows is kept', async (change) => {
    const chat = await talk(thinks, claude);
    await chat.step();
    await chat.step();
    CHANGES[change](chat);
    for (let count = 0; count < 3; count++) await chat.step();
    expect(chat.server.rejections).toEqual([]);
    expect(chat.server.requests.map(thoughtsIn)).toEqual([
      [],
      ['thought-0'],
      [],
      ['thought-2'],
      ['thought-2', 'thought-3'],
    ]);
  });

  test('is never refused, whatever happens to the conversation', async () => {
    const chat = await talk((request) => (request.index % 5 === 3 ? { toolCalls: [read()] } : thinks(request)), claude);
    const moves = {
      ...CHANGES,
      'a summary': () =>
        chat.messages.splice(
          0,
          Math.max(
            1,
            chat.messages.findLastIndex(({ role }) => role === 'assistant'),
          ),
          user('A summary.'),
        ),
      'the first system prompt again': () => (chat.system = 'Be brief.'),
      'thinking that the store did not keep': () => delete chat.messages.at(-4)?.replay,
      'a message': () => chat.messages.push(user('more')),
      nothing() {},
    };
    const histories = fc.array(fc.constantFrom(...Object.keys(moves), 'nothing', 'nothing'), { minLength: 8 });
    await fc.assert(
      fc.asyncProperty(histories, async (names) => {
        Object.assign(chat, { messages: [user('hello')], system: 'Be brief.', tools });
        chat.server.rejections.length = 0;
        for (const name of names) {
          await chat.step();
          moves[name](chat);
        }
        expect(chat.server.rejections).toEqual([]);
      }),
      { numRuns: 20, seed: 1 },
    );
  });

  test('is left out for good once the server has refused it, also in the next process', async () => {
    const chat = await talk(thinks, claude);
    await chat.step();
    for (let count = 0; count < 2; count++) {
      await chat.reopen({ apiKey: 'another-account' });
      await chat.step();
    }
    expect(chat.server.rejections).toEqual([expect.stringContaining('Invalid `signature`')]);
    expect(thoughtsIn(chat.last())).toEqual(['thought-1']);
  });

  test('goes back whole to a compatible server that demands it', async () => {
    const chat = await talk(thinks, { ...claude, provider: 'deepseek' });
    await chat.step();
    chat.system = 'Changed.';
    await chat.step();
    expect(chat.server.requests.map(thoughtsIn)).toEqual([[], ['thought-0']]);
  });

  test('behind a router, it is left out after a change too', async () => {
    const delta = { content: 'hi', reasoning: 'thought-0', reasoning_details: [{ text: 'thought-0', signature: 's' }] };
    const chat = await talk(
      { events: [{ choices: [{ delta, finish_reason: 'stop' }] }] },
      { model: 'anthropic/claude-opus' },
    );
    await chat.step();
    await chat.step('more');
    chat.system = 'Changed.';
    await chat.step('more');
    expect(chat.server.requests.map(thoughtsIn)).toEqual([[], ['thought-0'], []]);
  });

  test('the stand-in refuses thinking that is stale, reordered or has a gap before it', async () => {
    const chat = await talk((request) => ({ ...thinks(request), toolCalls: [read('more')] }), claude);
    for (let count = 0; count < 4; count++) await chat.step();
    const answerTo = async (change) => {
      const body = structuredClone(chat.server.requests[3].body);
      change(body);
      const headers = { 'x-api-key': chat.last().key };
      return (
        await fetch(`${chat.server.url}/messages`, { method: 'POST', headers, body: JSON.stringify(body) })
      ).text();
    };
    const strip = (message) => (message.content = message.content.filter(({ type }) => type !== 'thinking'));
    expect(await answerTo((body) => strip(body.messages[1]))).toContain('message_stop');
    expect(await answerTo((body) => strip(body.messages[3]))).toContain('bound to a different conversation');
    expect(await answerTo((body) => (body.system = 'Other.'))).toContain('bound to a different conversation');
    expect(await answerTo((body) => body.messages[5].content.reverse())).toContain('cannot be modified');
  });
});

test("encrypted reasoning from another account is left out, and the reply's phase stays", async () => {
  const chat = await talk(thinks, { provider: 'openai', transport: 'responses' });
  await chat.step();
  await chat.reopen({ apiKey: 'another-account' });
  await chat.step();
  await chat.step();
  expect(chat.server.rejections).toHaveLength(1);
  expect(thoughtsIn(chat.last())).toEqual(['thought-1']);
  expect(chat.last().body.input[1].phase).toBe('commentary');
});

test.each([
  { transport: 'chat_completions', sent: ['thought-0'], data: () => ({ reasoning_content: 'thought-0' }) },
  { transport: 'responses', sent: ['thought-0'], data: (parts) => parts.slice(0, 1) },
  { transport: 'anthropic_messages', sent: [], data: (parts) => parts.slice(0, 1) },
])('reasoning as release 1 stored it resumes on $transport', async ({ transport, sent, data }) => {
  const chat = await talk(thinks, { transport });
  const { replay, ...message } = await chat.step();
  chat.messages[1].replay = {
    author: `${transport} ${new URL(chat.server.url).host} scripted`,
    data: data(replay.data),
  };
  await chat.step('go on');
  expect(chat.server.rejections).toEqual([]);
  expect(chat.last().messages[1]).toEqual(message);
  expect(thoughtsIn(chat.last())).toEqual(sent);
});

describe('reasoning on chat completions', () => {
  test.each([
    { model: 'deepseek-v4-pro', refusals: 0 },
    { model: 'an-alias', refusals: 1 },
  ])('DeepSeek as $model gets it on every assistant message', async ({ model, refusals }) => {
    const messages = [...called('a'), said("Another model's answer."), user('more')];
    const chat = await talk({ thinking: 'pondering', text: 'Plain.' }, { provider: 'deepseek', model, messages });
    await chat.step();
    await chat.step('more');
    expect(chat.last().body.messages.flatMap((each) => each.reasoning_content ?? [])).toEqual([' ', ' ', 'pondering']);
    expect(chat.server.rejections).toHaveLength(refusals);
  });

  test("Ollama's goes back under its own name", async () => {
    const chat = await talk([thinks, { thinking: 'two words', text: 'Plain.' }, 'ok'], { provider: 'ollama' });
    for (const text of [undefined, undefined, 'more']) await chat.step(text);
    expect(chat.last().body.messages.flatMap((each) => each.reasoning ?? [])).toEqual(['thought-0', 'two words']);
  });

  test('a server that refuses the field stops getting it', async () => {
    const chat = await talk(thinks, { provider: 'groq', model: 'deepseek-r1-distill' });
    for (let count = 0; count < 3; count++) await chat.step();
    expect(chat.server.rejections).toHaveLength(1);
  });
});

describe('reasoning_effort', () => {
  test.each([
    { provider: 'openai', transport: 'responses', sent: { reasoning: { effort: 'medium' } } },
    { provider: 'anthropic', transport: 'anthropic_messages', sent: { output_config: { effort: 'low' } } },
    { provider: 'openrouter', transport: 'chat_completions', sent: { reasoning_effort: 'low' } },
  ])('none becomes the least that $provider allows, and that is said once', async ({ sent, ...options }) => {
    const chat = await talk('hi', { ...options, model: 'gpt-5.5-pro', reasoningEffort: 'none' });
    await Promise.all([chat.model.complete(chat), chat.model.complete(chat)]);
    await chat.step();
    for (const { body } of chat.server.requests) expect(body).toMatchObject(sent);
    expect(chat.onRetry.mock.calls).toEqual([[expect.stringContaining('does not take `reasoning_effort: none`')]]);
  });

  const error = { status: 400, message: 'Unrecognized request argument supplied: reasoning_effort' };
  const takesNone = ({ body }) => (body.reasoning_effort ? { error } : 'hi');

  test('none is left out for a model that has no such setting', async () => {
    expect((await (await talk(takesNone, { reasoningEffort: 'none' })).step()).content).toBe('hi');
  });

  test('a higher one is never lowered: the setting is named', async () => {
    const chat = await talk(takesNone, { reasoningEffort: 'high' });
    await expect(chat.step()).rejects.toThrow('Change or remove `reasoning_effort`');
  });
});

describe('histories', () => {
  const stopped = [...called('toolu_01AbC'), ...called('functions.read_file:0'), ...called('abcDEF123'), user('go on')];

  test.each([
    { provider: 'mistral', model: 'devstral-latest', refusals: 0 },
    { provider: 'mistral', model: 'an-alias', refusals: 2 },
    { provider: 'chat_template', model: 'gemma', refusals: 1 },
  ])("another model's stopped turn is accepted by $provider as $model", async ({ refusals, ...options }) => {
    const chat = await talk(thinks, { ...options, messages: stopped });
    await chat.step();
    await chat.step();
    expect(chat.server.rejections).toHaveLength(refusals);
    const [before, after] = chat.server.requests;
    expect(after.messages.slice(0, -2)).toEqual(before.messages);
    expect(after.messages[6].toolCallId).toBe('abcDEF123');
  });

  test("an id past OpenAI's limit is shortened", async () => {
    const chat = await talk('hi', { provider: 'openai', reasoningEffort: 'none', messages: called('x'.repeat(46)) });
    expect((await chat.step()).content).toBe('hi');
  });

  test.each(TRANSPORTS)("two of the user's messages in a row are sent as one on %s", async (transport) => {
    const chat = await talk([{ error: { status: 400 } }, 'hi'], { provider: 'chat_template', transport });
    await expect(chat.step()).rejects.toThrow('400');
    await chat.step('again');
    expect(chat.server.rejections).toEqual([]);
    expect(chat.last().messages).toEqual([user('hello\n\nagain')]);
    expect(chat.messages[0]).toEqual(user('hello'));
  });
});

test("OpenCode Go, and no other host, is sent a session's id", () => {
  const headersAt = (baseUrl) => resolveEndpoint('main', { main: { baseUrl }, providers: {}, prices: {} }, {}).headers;
  expect(headersAt('https://opencode.ai/zen/go/v1')).toEqual({
    'x-opencode-session': expect.stringMatching(/^[\w-]{36}$/),
  });
  expect(headersAt('http://lan.test/v1')).toEqual({});
});

describe('OpenRouter', () => {
  test("the provider's cause is shown", async () => {
    const chat = await talk({ error: { status: 400, message: 'No such tool.' } }, { provider: 'openrouter' });
    await expect(chat.step()).rejects.toThrow('400: Provider returned error (Upstream): No such tool.');
  });

  const error = { message: 'Provider returned error', code: 400, metadata: { raw: 'prompt is too long' } };

  test.each([
    { where: 'a 400', reply: { error: { status: 400, message: 'prompt is too long' } } },
    { where: 'the stream', reply: { events: [{ error }] } },
    { where: 'a choice', reply: { events: [{ choices: [{ finish_reason: 'error', error }] }] } },
  ])('an overflow in $where is known for one', async ({ reply }) => {
    await expect((await talk([reply], { provider: 'openrouter' })).step()).rejects.toBeInstanceOf(ContextOverflowError);
  });
});
