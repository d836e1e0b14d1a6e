import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { openModel } from '../../src/model/open.ts';
import { call } from '../support/agent-task.ts';
import { MODEL_KEY, modelServer } from '../support/model-server.ts';
import { world } from '../support/world.ts';

/** A stand-in for the routes that tell the context, in front of the scripted model. test/model/real has the real ones. */
async function selfHosted(kind, tokens, script = []) {
  const model = await modelServer(script);
  const loaded = [{ name: 'other:latest', context_length: 1 }];
  const routes = {
    Ollama: {
      '/api/ps': () => ({ models: loaded }),
      '/api/generate': async (incoming) => {
        loaded.push({ name: `${(await json(incoming)).model}:latest`, context_length: tokens });
        return { done_reason: 'load' };
      },
    },
    'llama.cpp': {
      '/props': ({ headers }) =>
        headers.authorization === `Bearer ${MODEL_KEY}` ? { default_generation_settings: { n_ctx: tokens } } : {},
    },
    other: { '/api/ps': () => null, '/props': () => ({ default_generation_settings: { n_ctx: 'many' } }) },
  }[kind];
  const server = createServer(async (incoming, response) => {
    const { url, method, headers } = incoming;
    const route = routes[url.split('?')[0]];
    if (route) return response.end(JSON.stringify(await route(incoming)));
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    incoming.pipe(request(model.origin + url, { method, headers }, relay));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/v1`;
  const config = { model: { default: 'scripted', provider: 'custom', base_url: url, api_key: MODEL_KEY } };
  return { ...model, url, config };
}

test.each([
  ['Ollama', { server: 'Ollama', tokens: 4096 }],
  ['llama.cpp', { server: 'llama.cpp', tokens: 4096 }],
  ['other', undefined],
])('asks %s for its context', async (kind, expected) => {
  const server = await selfHosted(kind, 4096);
  const model = await openModel('main', server.settings({ baseUrl: server.url }), {});
  expect(await model.servedContext()).toEqual(expected);
});

test.each([
  [['setup', '--yes'], 'Ollama', 4096, { level: 'warning', fix: expect.stringContaining('OLLAMA_CONTEXT_LENGTH=') }],
  [['doctor'], 'llama.cpp', 4096, { level: 'warning', fix: expect.stringContaining('--ctx-size') }],
  [['doctor'], 'Ollama', 65_536, { level: 'ok' }],
])('%j reports %s with %d tokens', async (command, kind, tokens, finding) => {
  const project = world({ config: (await selfHosted(kind, tokens, ['ready'])).config });
  const env = { DOCKER_HOST: `unix://${project.root}/no-docker.sock` };
  const { findings } = JSON.parse((await project.cordon([...command, '--json'], { env })).stdout);
  expect(findings.find(({ text }) => text.includes(`${tokens.toLocaleString('en')} tokens`))).toMatchObject(finding);
});

test.each([
  { why: 'is not sent', task: 'word '.repeat(3000), script: [] },
  { why: 'by the count of the server has no answer', task: 'go', script: [{ text: 'Hi!', usage: { input: 4096 } }] },
])('a task that does not fit $why', async ({ task, script }) => {
  const server = await selfHosted('Ollama', 4096, script);
  const run = await world({ config: server.config }).cordon(['run', task]);
  expect(run).toMatchObject({ exitCode: 125, stdout: '', stderr: expect.stringMatching(/4,096.*OLLAMA_CONTEXT/) });
  expect(server.requests).toHaveLength(script.length);
});

test('a result that might push the task out is summarised first, and the task is kept', async () => {
  const read = { ...call('terminal', { command: 'seq 5000' }), usage: { input: 9000 } };
  const server = await selfHosted('Ollama', 16_384, [read, 'It counted.', 'Done']);
  const run = await world({ config: server.config }).cordon(['run', 'count for me']);
  expect(run).toMatchObject({ exitCode: 0, stdout: 'Done\n' });
  expect(server.requests[2].messages[0].content).toMatch(/It counted.*count for me/s);
});
