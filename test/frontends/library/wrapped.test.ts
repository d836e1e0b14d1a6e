import { inspect } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { createTools, openSandbox } from '../../../src/index.ts';
import { internalOf } from '../../../src/sandbox/sandbox.ts';
import { checkpointTurn, undoWorkspace } from '../../../src/workspace/checkpoints/undo.ts';
import { UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

const WRAPPERS = {
  spread: (sandbox, exec) => ({ ...sandbox, exec }),
  Proxy: (sandbox, exec) => new Proxy(sandbox, { get: (real, name) => (name === 'exec' ? exec : real[name]) }),
  'Object.create': (sandbox, exec) => Object.assign(Object.create(sandbox), { exec }),
};

test.each(Object.keys(WRAPPERS))('a sandbox wrapped by %s keeps background processes and checkpoints', async (how) => {
  const project = world({ config: UNCONFINED, files: { notes: 'before' } });
  const sandbox = await openSandbox({ env: project.env, cwd: project.workspace });
  onTestFinished(sandbox.close);
  const seen = [];
  const wrapped = WRAPPERS[how](sandbox, (command, options) => {
    seen.push(command);
    return sandbox.exec(command, options);
  });
  const tools = createTools(wrapped);

  const { result } = await tools.call('terminal', { command: 'echo behind', background: true });
  const waited = await createTools(sandbox).call('process', { action: 'wait', session_id: result.session_id });
  expect(waited.content).toContain('behind');

  await checkpointTurn(wrapped);
  await tools.call('terminal', { command: 'printf after >notes' });
  expect(seen).toContain('printf after >notes');
  expect(String(await sandbox.readFile('notes'))).toBe('after');
  await undoWorkspace(internalOf(sandbox));
  expect(String(await sandbox.readFile('notes'))).toBe('before');

  expect(inspect(wrapped, { depth: null })).not.toMatch(/InternalSandbox|settings/);
});
