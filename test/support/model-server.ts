// A scripted stand-in for a model provider, on loopback. It speaks chat completions, responses and Anthropic's
// messages, and refuses the histories that real endpoints refuse. With `{ provider }` it also keeps the rules of one
// of the providers in model-server-rules.ts.
//
//   const server = await modelServer(({ last }) =>
//     last.role === 'user' ? { toolCalls: [{ name: 'read_file', arguments: { path: 'a' } }] } : `Saw ${last.content}`);
//   world({ config: server.config() })   or   openModel('main', server.settings(), {})   or   env: server.env
//
// The script gets { transport, model, system, messages, last, tools, toolNames, maxTokens, index, body, headers,
// path, closed }, with messages shaped as `Message` in src/model/types.ts; `closed` settles when the client has gone.
// It may be async, or an array of replies and scripts used in order. A reply is a string, or any of:
//   text, toolCalls: [{ name, arguments: object or raw text, id: text, or null for none, thinking: before it }]
//   thinking: text            one token a word; counts against the request's limit, as `text` does
//   cutShort: true            usage: { input, cached, output }, or null for none
//   error: { status, message, code, headers }     delayMs: before the first byte
//   afterText: 'stall' | 'drop' | 'end' | a promise to wait for before going on
//   events: raw SSE payloads in place of the above     raw: { status, headers, body } in place of everything
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { PROTOCOLS } from './model-server-protocols.ts';
import { createSeals, PROVIDERS, Rejection } from './model-server-rules.ts';

export const MODEL_KEY = 'scripted-key-0123456789';
export const TRANSPORTS = ['chat_completions', 'responses', 'anthropic_messages'];

const words = (text) => text.match(/\s*\S+|\s+$/g) ?? [];

function checkPairing(messages) {
  const seen = new Set();
  let open = new Set();
  for (const message of messages) {
    if (message.role === 'tool') {
      if (!open.delete(message.toolCallId)) throw new Rejection(`tool result ${message.toolCallId} answers no call`);
      continue;
    }
    if (open.size > 0) break;
    for (const { id, name } of message.toolCalls ?? []) {
      if (!id || seen.has(id)) throw new Rejection(`tool call ids must be unique and not empty: ${id}`);
      if (!/^[\w-]{1,64}$/.test(name)) throw new Rejection(`invalid tool name: ${name}`);
      seen.add(id);
    }
    open = new Set(message.toolCalls?.map(({ id }) => id));
  }
  if (open.size > 0) throw new Rejection(`tool calls with no result: ${[...open].join(', ')}`);
  if (messages.length === 0) throw new Rejection('messages must not be empty');
}

/** Fills in the defaults, and spends the request's token limit as a model would: on thinking first. */
function complete(reply, request, { callId = (usual) => usual }) {
  const limit = request.maxTokens ?? Number.POSITIVE_INFINITY;
  const thinking = words(reply.thinking ?? '');
  const text = words(reply.text ?? '');
  const overLimit = thinking.length + text.length > limit;
  return {
    thinking: thinking.slice(0, limit),
    text: text.slice(0, Math.max(0, limit - thinking.length)),
    calls: (overLimit ? [] : (reply.toolCalls ?? [])).map((call, position) => ({
      id: call.id === null ? undefined : (call.id ?? callId(`call_${request.index}_${position}`)),
      thinking: call.thinking,
      name: call.name,
      arguments: typeof call.arguments === 'string' ? call.arguments : JSON.stringify(call.arguments ?? {}),
    })),
    cutShort: overLimit || Boolean(reply.cutShort),
    usage: reply.usage === null ? undefined : { input: 100, cached: 0, output: 10, ...reply.usage },
  };
}

function sendError(
  response,
  { status = 500, message = 'scripted failure', code = undefined, headers = {} },
  provider = undefined,
) {
  const error = { type: 'api_error', message, code };
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(JSON.stringify({ type: 'error', error: provider?.wrapError?.(error, status) ?? error }));
}

async function sendReply(response, reply, request, service) {
  if (reply.delayMs) await Promise.race([sleep(reply.delayMs, undefined, { ref: false }), request.closed]);
  if (reply.error) return sendError(response, reply.error, service.provider);
  if (reply.raw) return response.writeHead(reply.raw.status ?? 200, reply.raw.headers).end(reply.raw.body);
  const { opening, closing } = reply.events
    ? { opening: reply.events, closing: [] }
    : PROTOCOLS[request.transport].events(complete(reply, request, service.provider), request, service);
  const frame = (event) =>
    `${event.type ? `event: ${event.type}\n` : ''}data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`;
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  await new Promise((resolve) => response.write(opening.map(frame).join(''), resolve));
  if (reply.afterText === 'stall') return;
  if (reply.afterText === 'drop') return response.socket?.end();
  if (reply.afterText === 'end') return response.end();
  await reply.afterText;
  response.end(closing.map(frame).join(''));
}

/** The caller closes it; `modelServer` does so by itself. With `key`, any other key gets 401. */
async function startModelServer(
  script,
  { prefix = '/v1', models = ['scripted'], key = undefined, provider: name = undefined } = {},
) {
  const provider = name ? PROVIDERS[name] : {};
  const seals = createSeals();
  const requests = [];
  /** Why requests were refused, and what scripts threw. */
  const rejections = [];
  const paths = [];

  async function handle(incoming, response) {
    const { headers, url: path } = incoming;
    paths.push(path);
    const route = path.split('?')[0];
    const transport = TRANSPORTS.find((name) => route === prefix + PROTOCOLS[name].route);
    if (!transport && route !== `${prefix}/models`) return sendError(response, { status: 404, message: 'Not Found' });
    const given = headers['x-api-key'] ?? headers.authorization?.replace('Bearer ', '');
    if (key && given !== key) return sendError(response, { status: 401, message: `Incorrect API key: ${given}` });
    if (!transport) {
      response.writeHead(200, { 'content-type': 'application/json' });
      return response.end(JSON.stringify({ object: 'list', data: models.map((id) => ({ id })), has_more: false }));
    }

    const source = await readText(incoming);
    const body = JSON.parse(source, (_, value) => {
      if (typeof value === 'string' && !value.isWellFormed()) throw new Rejection('lone surrogate in a string');
      return value;
    });
    const read = PROTOCOLS[transport].read(body, { provider, seals, key: given });
    checkPairing(read.messages);
    const request = {
      ...read,
      transport,
      model: body.model,
      last: read.messages.at(-1),
      toolNames: read.tools.map(({ name }) => name),
      index: requests.length,
      body,
      headers,
      key: given,
      path,
      closed: new Promise((resolve) => response.on('close', resolve)),
    };
    provider.check?.(request);
    requests.push(request);
    const step = Array.isArray(script) ? script[request.index] : script;
    const reply = typeof step === 'function' ? await step(request) : step;
    if (reply === undefined) throw new Rejection(`the script has no reply to request ${request.index}`);
    await sendReply(response, typeof reply === 'string' ? { text: reply } : reply, request, { provider, seals });
  }

  const server = createServer((incoming, response) =>
    handle(incoming, response).catch((error) => {
      rejections.push(error.message);
      // 400 is never retried, so a mistake in a test shows at once.
      if (response.headersSent) response.destroy();
      else sendError(response, { status: error.status ?? 400, message: error.message, code: error.code }, provider);
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${server.address().port}`;
  const url = origin + prefix;

  return {
    origin,
    url,
    requests,
    rejections,
    paths,
    env: { OPENAI_BASE_URL: url, OPENAI_API_KEY: key ?? MODEL_KEY },
    /** The `model` and `providers` sections of a config file. */
    config: (transport = 'chat_completions') => ({
      model: { default: 'scripted', provider: 'custom:scripted' },
      providers: { scripted: { api: url, api_key: key ?? MODEL_KEY, transport } },
    }),
    /** `ModelSettings`; the argument is laid over the main model's. */
    settings: (main = {}) => ({
      main: { model: 'scripted', baseUrl: url, apiKey: key ?? MODEL_KEY, ...main },
      providers: {},
      prices: {},
    }),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve(undefined));
        server.closeAllConnections();
      }),
  };
}

export async function modelServer(script, options = {}) {
  const server = await startModelServer(script, options);
  onTestFinished(server.close);
  return server;
}
