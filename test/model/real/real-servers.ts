// `npm run test:models`: the built command against real model servers. See docs/reference/tested.md.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TRANSPORTS } from '../../support/model-server.ts';
import { world } from '../../support/world.ts';
import { CONTEXT, MODEL, startLlamaCpp, startOllama } from './servers.ts';

const LIMIT_FIELD = {
  chat_completions: 'max_tokens',
  responses: 'max_output_tokens',
  anthropic_messages: 'max_tokens',
};

describe.each([
  { provider: 'ollama', start: startOllama, setting: 'OLLAMA_CONTEXT_LENGTH' },
  { provider: 'llamacpp', start: startLlamaCpp, setting: '--ctx-size' },
])('$provider', ({ provider, start, setting }) => {
  let server: { origin: string; stop(): Promise<void> };
  beforeAll(async () => {
    server = await start();
  });
  afterAll(() => server?.stop());

  function project({ transport = 'chat_completions', replyTokens = 48 } = {}) {
    // Ollama's OpenAI routes ignore the model's own temperature.
    const body = { temperature: 0, [LIMIT_FIELD[transport]]: replyTokens };
    const entry = { api: server.origin, transport, extra_body: body };
    const made = world({
      config: { model: { default: MODEL, provider }, providers: { [provider]: entry } },
      files: { 'animal.txt': 'tiger\n' },
    });
    made.env.DOCKER_HOST = `unix://${made.root}/no-docker.sock`;
    return async (...args) => {
      const { exitCode, stdout, stderr } = await made.cordon([...args, '--json']);
      return { exitCode, stderr, ...JSON.parse(stdout || '{}') };
    };
  }

  test.each([[['doctor']], [['setup', '--yes']]])('%j says how to raise the context', async (command) => {
    const { findings } = await project()(...command);
    expect(findings).toContainEqual(
      expect.objectContaining({
        level: 'warning',
        text: expect.stringContaining(`${CONTEXT.toLocaleString('en')} tokens`),
        fix: expect.stringContaining(setting),
      }),
    );
  });

  describe.each(TRANSPORTS)('%s', (transport) => {
    test('a tool call is run, and the answer comes from its result', async () => {
      const run = await project({ transport })('run', '--max-turns', '2', 'Read animal.txt');
      expect(run, run.stderr).toMatchObject({
        exitCode: 0,
        status: 'completed',
        turns: 2,
        answer: expect.stringContaining('tiger'),
        usage: { estimated: false },
      });
    });

    test('a reply cut by the length limit does not finish the task', async () => {
      const run = await project({ transport, replyTokens: 2 })('run', '--max-turns', '1', 'Echo cloud');
      expect(run, run.stderr).toMatchObject({ exitCode: 1, status: 'limit_reached' });
    });

    test('a call that the server leaves as text does not finish the task', async () => {
      const run = await project({ transport })('run', '--max-turns', '1', 'Echo cloud');
      expect(run, run.stderr + run.answer).toMatchObject({
        exitCode: 1,
        stderr: expect.stringContaining('tool call as text'),
      });
    });
  });

  // A digit is a token to this model, so the task is estimated to fit and does not.
  test('a task that overflows the context fails, and says how to raise it', async () => {
    const run = await project()('run', `Add these up: ${'1234567890'.repeat(420)}`);
    expect(run).toMatchObject({ exitCode: 125, stderr: expect.stringContaining(setting) });
  });
});
