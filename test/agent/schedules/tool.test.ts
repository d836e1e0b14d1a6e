import { expect, test, vi } from 'vitest';
import { openAgent, openTools } from '../../../src/agent/open.ts';
import { openScheduling } from '../../../src/agent/schedules/open.ts';
import { residentIn } from '../../support/personal-agent.ts';
import { auditOf, UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';
import { planIn } from './harness.ts';

const CREATE = { action: 'create', name: 'Nightly', schedule: 'daily at 2am', prompt: 'Run the tests.' };

test('the agent in a chat manages schedules, and the person approves each change whatever the mode', async () => {
  const project = world({ config: { ...UNCONFINED, approvals: { mode: 'off' }, timezone: 'Asia/Tokyo' } });
  const onApproval = vi.fn().mockResolvedValueOnce('deny').mockResolvedValue('once');
  const { call, runtime, sandbox } = await residentIn(project, { frontEnd: 'chat', onApproval });
  const cronjob = (args) => call('cronjob', args);

  expect(await cronjob(CREATE)).toMatchObject({ status: 'blocked' });
  expect((await cronjob({ action: 'list' })).jobs).toEqual([]);
  for (const [wish, error] of [
    [{ schedule: 'now and then' }, 'not a schedule'],
    [{ prompt: ' ' }, 'needs a prompt'],
    [{ prompt: `Log in with ghp_${'a1'.repeat(18)}` }, 'must not hold a secret'],
    [{ prompt: 'Lint.\u{e0070}\u{e0075}' }, 'invisible'],
    [{ deliver: 'telegram:666' }, 'cannot be delivered'],
    [{ script: 'check.py' }, 'not supported'],
    [{ action: 'pause', job_id: 'nope' }, 'no schedule "nope"'],
  ] as const) {
    expect((await cronjob({ ...CREATE, ...wish })).error).toContain(error);
  }
  expect(onApproval).toHaveBeenCalledTimes(1);

  const { job } = await cronjob(CREATE);
  expect(job).toMatchObject({
    state: 'scheduled',
    deliver: 'local',
    next_run_at: expect.stringMatching(/02:00 Asia\/Tokyo$/),
  });
  expect(onApproval.mock.lastCall[0].detail).toContain(
    `Where: ${project.workspace}, on local\nResults: stored only\nPrompt: Run the tests.`,
  );
  const updated = await cronjob({ action: 'update', job_id: 'nightly', prompt: 'Lint.' });
  expect(updated.job).toEqual({ ...job, prompt: 'Lint.' });
  expect((await cronjob({ action: 'pause', job_id: job.job_id })).job.state).toBe('paused');
  for (const action of ['resume', 'run', 'remove']) await cronjob({ action, job_id: job.job_id });
  expect((await cronjob({ action: 'list' })).jobs).toEqual([]);
  const acts = auditOf(project).filter(({ tool }) => tool === 'cronjob');
  expect(
    acts.map(({ command, approvedBy, blockedBy }) => `${command.split(' ')[0]} ${approvedBy ?? blockedBy}`),
  ).toEqual([
    ...['create approval', 'create user', 'update user', 'pause null', 'resume user', 'run user', 'remove user'],
  ]);

  const model = { name: 'unused', contextLength: 100_000, complete: vi.fn() };
  const others = [openTools(runtime, { sandbox, frontEnd: 'mcp' })];
  for (const frontEnd of ['cron', 'job', 'library'] as const)
    others.push((await openAgent(runtime, { sandbox, frontEnd, model })).tools);
  expect(others.flatMap(({ list }) => list.map(({ name }) => name))).not.toContain('cronjob');
});

test("the agent can neither read nor pause another project's schedule", async () => {
  const { call, runtime } = await residentIn(world({ config: UNCONFINED }), { frontEnd: 'chat' });
  const { schedules } = openScheduling(runtime);
  const { id } = schedules.add(planIn('every 2h', 'Check the merger.'));
  const listed = await call('cronjob', { action: 'list' });
  expect(listed).toMatchObject({ jobs: [], hint: expect.stringContaining('other projects: 1') });
  expect((await call('cronjob', { action: 'pause', job_id: id })).error).toContain('no schedule');
  expect(schedules.find(id).paused).toBe(false);
});
