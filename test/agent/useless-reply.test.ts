import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hasWrittenCall } from '../../src/agent/useless-reply.ts';
import { call } from '../support/agent-task.ts';
import { modelServer, TRANSPORTS } from '../support/model-server.ts';
import { world } from '../support/world.ts';
import { agentBench } from './agent-bench.ts';

const TOOLS = ['terminal', 'read_file', 'process'];
const JSON_CALL = '{"name": "terminal", "arguments": {"command": "touch ran"}}';
const fenced = (text) => `\`\`\`json\n${text}\n\`\`\``;

test.each([
  JSON_CALL,
  `[${JSON_CALL}, ${JSON_CALL}]`,
  `\`${JSON_CALL}\``,
  `I will run it:\n${fenced(JSON_CALL)}\nThen I will look.`,
  `<tool_call>\n${JSON_CALL}\n</tool_call>`,
  '<tool_call>{"name": "termi',
  fenced('{"name": "bash", "arguments": {}}'),
  '{"type": "function", "name": "read_file", "parameters": {"path": "a"}}',
  'Now: {"arguments": {"path": "a"}, "name": "read_file"}',
  "{'name': 'terminal', 'args': {'command': 'ls'}}",
  '{"tool": "terminal", "command": "ls"}',
  '{"tool_calls": [{"function": {"name": "bash", "arguments": "{}"}}]}',
  'Looking.\n<function=terminal>\n<parameter=command>ls</parameter>\n</function>',
  '<function_calls>\n<invoke name="bash">',
  '<tool_call>terminal\n<arg_key>command</arg_key>',
  '<read_file>\n<path>a</path>\n</read_file>',
  '[TOOL_CALLS]terminal[ARGS]{"command": "ls"}',
  '<|python_tag|>ls',
  '<｜tool▁calls▁begin｜>',
  '<|channel|>commentary to=functions.terminal',
  '[terminal(command="ls")]',
  'Action: terminal\nAction Input: ls',
])('a call written as text: %j', (reply) => expect(hasWrittenCall(reply, TOOLS)).toBe(true));

test.each([
  'I ran the terminal tool, and read_file(path=a) gave nothing.',
  '{"name": "terminal", "version": "1.0.0"}',
  '{"name": "Ada"}',
  '{"command": "ls"}',
  `A call looks like \`${JSON_CALL}\`.`,
  `For example:\n> ${JSON_CALL}`,
  'The parser now handles <tool_call> tags and [TOOL_CALLS] too.',
  `The fixture is now:\n${fenced('<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>')}`,
  `Its schema:\n${fenced('{"name": "terminal", "description": "Runs", "parameters": {}}')}`,
  'Call it so:\n```python\nprocess(items=[1])\n```',
])('an answer: %j', (reply) => expect(hasWrittenCall(reply, TOOLS)).toBe(false));

test('each useless reply is asked for again, and a real call starts the count afresh', async () => {
  const { send, events, server, project, agent } = await agentBench([
    ' \n',
    { text: JSON_CALL.slice(0, 12), cutShort: true },
    JSON_CALL.slice(12),
    call('terminal', { command: 'true' }),
    '<think>private</think>',
    '[No reply.]',
    '<think>private too</think>\n\nDone',
  ]);
  expect(await send('go')).toMatchObject({ status: 'completed', answer: 'Done', turns: 7 });
  expect(events.filter(({ type }) => type === 'retry')).toHaveLength(4);
  expect(server.requests[1].last.content).toContain('was empty');
  expect(server.requests[3].last.content).toContain('was not run');
  expect(JSON.stringify([events, agent.messages])).not.toContain('private');
  expect(existsSync(project.path('ran'))).toBe(false);
});

test('the turn limit holds while asking again, and reasoning that uses up the output is named', async () => {
  const { send } = await agentBench(['', { text: '<think>so', cutShort: true }], { maxTurns: 1 });
  expect(await send('go')).toMatchObject({ status: 'limit_reached', answer: '' });
  await expect(send('go on')).rejects.toThrow('output limit');
});

test.each([
  [TRANSPORTS[0], JSON_CALL, 'wrote a tool call as text'],
  [TRANSPORTS[1], '', 'gave no answer'],
  [TRANSPORTS[2], '<think>only this</think>', 'gave no answer'],
])('on %s, a model that only says %j fails the run', async (transport, reply, cause) => {
  const server = await modelServer(() => reply);
  const run = await world({ config: server.config(transport) }).cordon(['run', 'go']);
  expect(run).toMatchObject({ exitCode: 125, stdout: '', stderr: expect.stringContaining(`still ${cause}`) });
  expect([server.requests.length, server.rejections]).toEqual([3, []]);
});
