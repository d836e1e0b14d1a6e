import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ContextOverflowError } from '../../src/model/failure.ts';
import { listModels, openModel } from '../../src/model/open.ts';
import { modelServer } from '../support/model-server.ts';

const hello = { role: 'user', content: 'hello' };
const chunk = (delta, finish = null) => ({ choices: [{ index: 0, delta, finish_reason: finish }] });
const json = (body, status = 200) => ({
  raw: { status, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) },
});
const readCall = (path, more = {}) => ({
  index: 0,
  id: path,
  function: { name: 'read_file', arguments: `{"path":"${path}"}` },
  ...more,
});
const results = ({ toolCalls }) =>
  toolCalls.map(({ id }) => ({ role: 'tool', toolCallId: id, content: `text of ${id}` }));

async function open(script, main = () => ({}), { env = {}, ...options } = {}) {
  const server = await modelServer(script, options);
  const model = await openModel('main', server.settings(typeof main === 'function' ? main(server) : main), env);
  return { server, ask: (extra = {}) => model.complete({ system: 'Be brief.', messages: [hello], ...extra }) };
}

describe('streams', () => {
  test.each([
    ['chat_completions', { events: [chunk({ content: 'Half' }, 'content_filter')] }],
    ['responses', json({ status: 'incomplete', incomplete_details: { reason: 'content_filter' }, output: [] })],
    ['anthropic_messages', json({ content: [{ type: 'text', text: 'Half' }], stop_reason: 'refusal' })],
  ])(
    'a reply that a filter stopped is an error, not one to go on with or ask for again (%s)',
    async (transport, reply) => {
      const { ask, server } = await open([reply], { transport });
      await expect(ask()).rejects.toMatchObject({ code: 'MODEL', message: expect.stringContaining('content filter') });
      expect(server.requests).toHaveLength(1);
    },
  );

  test.each([
    { output: 10, cutShort: true },
    { output: 9, cutShort: false },
  ])('a "completed" response of $output tokens in 10 has cutShort $cutShort', async ({ output, cutShort }) => {
    const main = { transport: 'responses', extraBody: { max_output_tokens: 10 } };
    const { ask } = await open({ text: 'Half', usage: { output } }, main);
    expect((await ask()).cutShort).toBe(cutShort);
  });

  test('two whole calls at index 0 each keep their arguments and their result', async () => {
    const events = [chunk({ tool_calls: [readCall('a')] }), chunk({ tool_calls: [readCall('b')] }, 'stop')];
    const { ask, server } = await open([{ events }, 'ok']);
    const { message } = await ask();
    await ask({ messages: [hello, message, ...results(message)] });
    expect(server.requests[1].messages.slice(1)).toMatchObject([
      { toolCalls: ['a', 'b'].map((id) => ({ id, arguments: `{"path":"${id}"}` })) },
      { toolCallId: 'a', content: 'text of a' },
      { toolCallId: 'b', content: 'text of b' },
    ]);
  });

  test("Gemini's and OpenRouter's signatures go back with the call", async () => {
    const extra_content = { google: { thought_signature: 'sig' } };
    const detail = (more) => chunk({ reasoning_details: [{ type: 'reasoning.text', index: 0, ...more }] });
    const events = [
      detail({ text: 'one ', signature: null }),
      detail({ text: 'two' }),
      detail({ signature: 'seal' }),
      chunk({ tool_calls: [readCall('a', { extra_content })] }, 'tool_calls'),
    ];
    const { ask, server } = await open([{ events }, 'ok']);
    const { message } = await ask();
    await ask({ messages: [hello, message, ...results(message)] });
    expect(server.requests[1].body.messages[2]).toMatchObject({
      reasoning_details: [{ text: 'one two', signature: 'seal' }],
      tool_calls: [{ extra_content }],
    });
  });

  test.each([
    { why: 'no finish reason', reply: { events: [chunk({ content: 'hi' }), '[DONE]'] } },
    { why: 'no [DONE]', reply: { events: [chunk({ content: 'hi' }, 'stop')] } },
    {
      why: 'chunks with no choices',
      reply: { events: [{ choices: null }, {}, chunk({ content: 'hi', tool_calls: null }, 'stop')] },
    },
    {
      why: 'content in parts',
      reply: { events: [chunk({ content: [{ type: 'thinking' }, { type: 'text', text: 'hi' }] }, 'stop')] },
    },
    { why: 'a refusal', reply: { events: [chunk({ refusal: 'hi' }, 'stop')] } },
    { why: 'one piece of JSON', reply: json({ choices: [{ message: { content: 'hi' } }] }) },
    {
      why: 'one piece of JSON',
      transport: 'responses',
      reply: json({ output: [{ type: 'message', content: [{ type: 'output_text', text: 'hi' }] }] }),
    },
    {
      why: 'one piece of JSON',
      transport: 'anthropic_messages',
      reply: json({ content: [{ type: 'text', text: 'hi' }] }),
    },
    {
      why: 'no output in the last event',
      transport: 'responses',
      reply: {
        events: [
          { type: 'response.output_text.delta', delta: 'hi' },
          {
            type: 'response.output_item.done',
            item: { type: 'message', content: [{ type: 'output_text', text: 'hi' }] },
          },
          { type: 'response.completed', response: { status: 'completed', output: [] } },
        ],
      },
    },
  ])('a reply is read despite $why ($transport)', async ({ reply, transport }) => {
    const { ask } = await open([reply], { transport });
    const onText = vi.fn();
    expect((await ask({ onText })).message).toEqual({ role: 'assistant', content: 'hi', toolCalls: [] });
    expect(onText.mock.calls).toEqual([['hi']]);
  });

  test.each([
    { transport: 'chat_completions', event: { error: { message: 'Overloaded' } } },
    {
      transport: 'responses',
      event: { type: 'response.failed', response: { error: { message: 'Overloaded', code: 'server_error' } } },
    },
    {
      transport: 'anthropic_messages',
      event: { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } },
    },
  ])('an error inside a $transport stream is tried again', async ({ transport, event }) => {
    const { ask } = await open([{ events: [event] }, 'hi'], { transport });
    const onRetry = vi.fn();
    expect((await ask({ onRetry })).message.content).toBe('hi');
    expect(onRetry.mock.calls).toEqual([[expect.stringContaining('broke off: Overloaded')]]);
  });
});

describe('requests', () => {
  test.each([
    { refuses: (body) => body.stream_options, message: 'Unrecognized request argument supplied: stream_options' },
    {
      refuses: (body) => body.max_tokens,
      message: "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    },
    {
      transport: 'responses',
      refuses: (body) => body.include,
      message: 'Encrypted content is not supported with this model.',
    },
    {
      transport: 'anthropic_messages',
      refuses: (body) => body.max_tokens > 4096,
      message: 'max_tokens: 9000 > 4096, which is the maximum',
    },
  ])('what a server refuses is left out from then on: $message', async ({ transport, refuses, message }) => {
    const { ask, server } = await open(({ body }) => (refuses(body) ? { error: { status: 400, message } } : 'hi'), {
      transport,
    });
    await ask({ maxTokens: 9000 });
    await ask({ maxTokens: 9000 });
    expect(server.requests.map(({ body }) => Boolean(refuses(body)))).toEqual([true, false, false]);
  });

  test.each([
    { transport: 'chat_completions', sent: { reasoning_effort: 'low' } },
    { transport: 'responses', sent: { reasoning: { effort: 'low' } } },
    { transport: 'anthropic_messages', sent: { output_config: { effort: 'low' } } },
  ])('reasoning effort on $transport', async ({ transport, sent }) => {
    const { ask, server } = await open('hi', { transport, reasoningEffort: 'low' });
    await ask();
    expect(server.requests[0].body).toMatchObject(sent);
  });

  test.each([
    { main: { transport: 'anthropic_messages' }, marked: ['Be brief.', 'second', 'third'] },
    { main: { model: 'anthropic/claude' }, marked: ['Be brief.', 'third'] },
    { main: {}, marked: [] },
  ])('cache marks for $main', async ({ main, marked }) => {
    const { ask, server } = await open('hi', main);
    const messages = [];
    for (const content of ['first', 'second', 'third']) {
      messages.push({ role: 'user', content });
      messages.push((await ask({ messages })).message);
    }
    const [, before, last] = server.requests;
    const blocks = [last.body.system ?? [], ...last.body.messages.map(({ content }) => content)].flat();
    expect(blocks.filter((block) => block.cache_control).map(({ text }) => text)).toEqual(marked);
    expect(last.messages.slice(0, 3)).toEqual(before.messages);
  });
});

describe('addresses', () => {
  test.each([
    { prefix: '', written: '', paths: ['/v1/chat/completions', '/chat/completions', '/chat/completions'] },
    {
      prefix: '/ai/v1',
      written: '/ai',
      paths: ['/ai/chat/completions', '/ai/v1/chat/completions', '/ai/v1/chat/completions'],
    },
    { prefix: '/v1', written: '/v1?v=2', paths: ['/v1/chat/completions?v=2', '/v1/chat/completions?v=2'] },
  ])('the root "$prefix" is found from "$written", once', async ({ prefix, written, paths }) => {
    const { ask, server } = await open('hi', ({ origin }) => ({ baseUrl: origin + written }), { prefix });
    await ask();
    await ask();
    expect(server.paths).toEqual(paths);
    expect(await listModels(server.settings({ baseUrl: server.origin + written }), {})).toEqual(['scripted']);
  });

  test('a wrong path fails once, naming the URLs tried and the fix', async () => {
    const { ask, server } = await open('hi', ({ origin }) => ({ baseUrl: `${origin}/x` }));
    await expect(ask()).rejects.toThrow(
      /\/x\/chat\/completions answered 404.*\/x\/v1\/chat\/completions.*Check the base URL/,
    );
    expect(server.paths).toHaveLength(2);
  });

  test("a missing model is told in the server's words", async () => {
    const missing = { error: { status: 404, message: 'model "scripted" not found, try pulling it first' } };
    const { ask } = await open(missing, ({ origin }) => ({ baseUrl: `${origin}/ai` }), { prefix: '/ai/v1' });
    await expect(ask()).rejects.toThrow('try pulling it first');
  });

  test('a web page is not taken for a reply', async () => {
    const { ask } = await open({ raw: { headers: { 'content-type': 'text/html' }, body: '<html>Sign in</html>' } });
    await expect(ask()).rejects.toThrow(/a web page.*Check the base URL/);
  });

  test('a server that hangs up is named', async () => {
    const server = createServer((request) => request.socket.destroy()).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const { ask } = await open('unused', { baseUrl: `http://127.0.0.1:${server.address().port}/v1` });
    await expect(ask()).rejects.toThrow(
      /Cannot reach http:\/\/127.0.0.1:\d+\/v1\/chat\/completions: .*server is running/,
    );
  });

  test('a proxy is used, but not for this machine', async () => {
    const server = await modelServer('hi');
    const { port } = new URL(server.origin);
    const tunnels = [];
    const proxy = createServer().on('connect', (request, socket) => {
      tunnels.push(request.url);
      const upstream = connect(Number(port), '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
      for (const side of [socket, upstream]) side.on('error', () => socket.destroy());
      socket.pipe(upstream).pipe(socket);
    });
    onTestFinished(() => void proxy.close());
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const env = { HTTP_PROXY: `127.0.0.1:${proxy.address().port}` };
    const ask = async (main) =>
      (await openModel('main', server.settings(main), env)).complete({ system: '', messages: [hello] });

    expect((await ask({ timeoutMs: 900_000 })).message.content).toBe('hi');
    expect(tunnels).toEqual([]);
    // The same server, under a spelling that is not known to be this machine.
    expect((await ask({ baseUrl: `http://[::ffff:127.0.0.1]:${port}` })).message.content).toBe('hi');
    expect(tunnels).toEqual([`[::ffff:7f00:1]:${port}`]);
  });
});

describe('failures', () => {
  test.each([
    { reply: { error: { status: 400, message: 'Bad.', code: 'context_length_exceeded' } }, overflow: true },
    {
      reply: json({ object: 'error', message: "This model's maximum context length is 4096 tokens." }, 400),
      overflow: true,
    },
    { reply: json({ error: 'the request exceeds the available context size' }, 500), overflow: true },
    {
      reply: { error: { status: 400, message: 'input length and `max_tokens` exceed context limit: 9 + 9 > 10' } },
      overflow: true,
    },
    { reply: { error: { status: 413 } }, overflow: true },
    {
      reply: { events: [{ error: { message: 'Your input exceeds the context window of this model.' } }] },
      overflow: true,
    },
    { reply: { error: { status: 400, message: 'temperature is too high' } }, overflow: false },
    { reply: { error: { status: 429, code: 'insufficient_quota' } }, overflow: false },
    {
      reply: { error: { status: 429, message: 'Too many tokens', headers: { 'retry-after': '3600' } } },
      overflow: false,
    },
  ])('not tried again, case %#: overflow is $overflow', async ({ reply, overflow }) => {
    const { ask, server } = await open(reply);
    const error = await ask().catch((each) => each);
    expect([error.code, error instanceof ContextOverflowError, server.requests.length]).toEqual(['MODEL', overflow, 1]);
  });

  test.each([
    { headers: () => ({ 'retry-after': '90' }), wait: /in 90 s/ },
    { headers: () => ({ 'retry-after': '1', 'retry-after-ms': '45000' }), wait: /in 45 s/ },
    { headers: () => ({ 'retry-after': new Date(Date.now() + 119_000).toUTCString() }), wait: /in \d{2,3} s/ },
    { headers: () => ({ 'retry-after': 'soon' }), wait: /in 1 s/ },
  ])('the wait that a server asks for is kept, and can be cancelled: $wait', async ({ headers, wait }) => {
    const { ask, server } = await open(() => ({ error: { status: 429, headers: headers() } }));
    const controller = new AbortController();
    const onRetry = vi.fn(() => setImmediate(() => controller.abort()));
    await expect(ask({ signal: controller.signal, onRetry })).rejects.toMatchObject({ code: 'CANCELLED' });
    expect(onRetry.mock.calls).toEqual([[expect.stringMatching(wait)]]);
    expect(server.requests).toHaveLength(1);
  });

  test('a server that keeps failing is given up on', async () => {
    const { ask, server } = await open({
      error: { status: 503, message: 'Loading model', headers: { 'retry-after': '0' } },
    });
    await expect(ask()).rejects.toThrow('503: Loading model. Try again later.');
    expect(server.requests).toHaveLength(6);
  });
});
