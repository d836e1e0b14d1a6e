import { expect, test, vi } from 'vitest';
import { actOnHost } from '../../src/sandbox/host-gate.ts';
import { auditOf, sandboxIn, UNCONFINED } from '../support/sandbox.ts';
import { world } from '../support/world.ts';

const ACT = { summary: 'change a thing', ask: { rule: 'thing', why: 'It lasts.', detail: '+new' } };

async function setUp(mode, onApproval) {
  const project = world({ config: { ...UNCONFINED, approvals: { mode } } });
  return { project, context: { sandbox: await sandboxIn(project, { onApproval }), call: { tool: 'thing' } } };
}

test.each(['smart', 'manual', 'off'])('in mode %s the person is asked every time', async (mode) => {
  const onApproval = vi.fn(async () => 'always');
  const { project, context } = await setUp(mode, onApproval);
  expect(await actOnHost(context, ACT, () => auditOf(project).at(-1).status)).toBe('unknown');
  await expect(actOnHost(context, ACT, () => Promise.reject(new Error('broke')))).rejects.toThrow('broke');
  expect(onApproval).toHaveBeenCalledTimes(2);
  expect(onApproval.mock.calls[0][0]).toMatchObject({ command: null, grant: [], detail: 'change a thing\n+new' });
  expect(auditOf(project)).toMatchObject([
    { tool: 'thing', command: 'change a thing', approvedBy: 'user', exitCode: 0 },
    { exitCode: 1 },
  ]);
});

test.each([
  { onApproval: undefined, why: 'nobody to ask' },
  { onApproval: async () => 'deny', why: 'did not approve' },
])('a refusal is recorded and does nothing: $why', async ({ onApproval, why }) => {
  const { project, context } = await setUp('off', onApproval);
  const work = vi.fn();
  await expect(actOnHost(context, ACT, work)).rejects.toMatchObject({
    code: 'BLOCKED',
    message: expect.stringContaining(why),
  });
  expect(work).not.toHaveBeenCalled();
  expect(auditOf(project)).toMatchObject([{ status: 'blocked', blockedBy: 'approval' }]);
});
