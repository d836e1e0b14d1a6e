import { describe, expect, test } from 'vitest';
import { createTools } from '../../../src/agent/tools/registry.ts';
import { openSandbox } from '../../../src/runtime/index.ts';
import { world } from '../../support/world.ts';
import { toolBench } from './tool-bench.ts';

const echo = {
  name: 'echo',
  aliases: ['say'],
  description: 'Gives its arguments back.',
  parameters: {
    type: 'object',
    properties: { n: { type: 'integer', default: 1 }, on: { type: 'boolean' }, text: { type: 'string' } },
    additionalProperties: false,
  },
  annotations: { readOnly: true, destructive: false },
  run: async (args) => ({ args }),
};

describe('the registry', () => {
  const bench = toolBench();

  test.each([
    ['{"n": "5", "on": "True", "text": 7}', { n: 5, on: true, text: '7' }],
    ['{"n": null, "on": "", "text": ""}', { n: 1, text: '' }],
    ['{"other": false, "another": null}', { n: 1 }],
    [JSON.stringify('{"n": 2}'), { n: 2 }],
    ['', { n: 1 }],
  ])('takes %s, by an alias too', async (given, args) => {
    const { result } = await createTools(bench.sandbox, { extra: [echo] }).call('say', given);
    expect(result).toEqual({ args });
  });

  test.each([
    ['terminal', '{"command": "touch made', /not valid JSON.*cut off/],
    ['terminal', '["touch made"]', /one JSON object/],
    [
      'terminal',
      { cmd: 'touch made' },
      /command is missing; there is no argument cmd. terminal takes: command, timeout\?/,
    ],
    ['terminal', { command: 'touch made', timeout: 'soon' }, /timeout must be number/],
    ['terminal', { command: 'touch made', unconfined: true }, /needs a reason/],
    ['search_files', { pattern: 'a', target: 'all' }, /target must be one of content, files/],
    ['patch', { path: 'made', old_string: 'a', new_string: null }, /needs path, old_string and new_string/],
    ['bash', { command: 'touch made' }, /no tool named "bash". The tools are: terminal, /],
  ])('explains %s with %j', async (name, args, error) => {
    expect(await bench.tools.call(name, args)).toMatchObject({
      failed: true,
      result: { error: expect.stringMatching(error) },
    });
    expect(() => bench.read('made')).toThrow(/ENOENT/);
  });

  test('a disabled tool is neither offered nor run, under any name', async () => {
    const tools = createTools(bench.sandbox, { extra: [echo], disabled: ['say', 'terminal'] });
    const names = tools.list.map(({ name }) => name);
    expect(names).toContain('read_file');
    for (const name of ['echo', 'terminal']) {
      expect(names).not.toContain(name);
      expect((await tools.call(name, {})).result.error).toMatch(`has disabled ${name}`);
    }
  });

  test('two tools cannot share a name', () => {
    expect(() => createTools(bench.sandbox, { extra: [{ ...echo, aliases: ['patch'] }] })).toThrow(/named patch/);
  });
});

test('a closed sandbox is an error for the caller, not a result for the model', async () => {
  const { env, workspace } = world();
  const sandbox = await openSandbox({ env, cwd: workspace });
  await sandbox.close();
  await expect(createTools(sandbox).call('read_file', { path: 'a' })).rejects.toMatchObject({ code: 'CLOSED' });
});
