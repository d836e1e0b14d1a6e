import { expect, test } from 'vitest';
import { createTools, runAgent } from '../../src/index.ts';
import { call } from '../support/agent-task.ts';
import { modelServer } from '../support/model-server.ts';
import { sandboxIn, UNCONFINED } from '../support/sandbox.ts';
import { world } from '../support/world.ts';

const tool = (name, run) => ({ name, description: 'Mine.', parameters: { type: 'object' }, readOnly: true, run });

test("a user's tool gets the public sandbox, and the run gives the documented fields", async () => {
  const server = await modelServer([call('peek', {}), call('wordy', {}), 'Done']);
  const project = world({ config: { ...UNCONFINED, ...server.config() } });
  const sandbox = await sandboxIn(project);
  const tools = [
    tool('peek', (_, context) => ({ context: Object.keys(context), isSandbox: 'perform' in context.sandbox })),
    tool('wordy', () => 'text'),
  ];
  const result = await runAgent('go', { env: project.env, cwd: project.workspace, sandbox, tools });

  expect(Object.keys(result).sort()).toEqual(['answer', 'conversationId', 'status', 'turns', 'usage']);
  expect(server.requests.slice(1).map(({ last }) => JSON.parse(last.content))).toEqual([
    { context: ['sandbox', 'call', 'onOutput'], isSandbox: false },
    { error: expect.stringContaining('must return an object') },
  ]);
});

test.each([
  { task: undefined, options: {}, error: 'the task must be text' },
  { task: 'go', options: { maxTurns: Number.NaN }, error: 'maxTurns must be at least 1' },
  { task: 'go', options: { tokenBudget: 0 }, error: 'tokenBudget must be at least 1' },
  { task: 'go', options: { tools: {} }, error: 'tools must be a list' },
  { task: 'go', options: { tools: [tool('my tool', () => ({}))] }, error: '"my tool" needs a name' },
  { task: 'go', options: { sandbox: {}, backend: 'docker' }, error: 'Give either it or those' },
  { task: 'go', options: { sandbox: Promise.resolve() }, error: 'await openSandbox()' },
])('runAgent refuses before it opens anything: $error', async ({ task, options, error }) => {
  const { env, workspace: cwd } = world({ git: false });
  await expect(runAgent(task, { env, cwd, ...options })).rejects.toThrow(error);
});

test('createTools lists plain descriptions, and refuses to disable what is not there', async () => {
  const sandbox = await sandboxIn(world({ config: UNCONFINED }));
  const [first] = createTools(sandbox, { disabled: ['terminal', 'process'] }).list;
  expect(first).toEqual({
    name: 'read_file',
    description: expect.any(String),
    parameters: expect.any(Object),
    readOnly: true,
  });
  expect(() => createTools(sandbox, { disabled: ['termnal'] })).toThrow(/Did you mean .terminal.\?/);
  expect(() => createTools(Promise.resolve(sandbox))).toThrow('await openSandbox()');
});
