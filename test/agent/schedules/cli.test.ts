import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { call, seeing } from '../../support/agent-task.ts';
import { modelServer } from '../../support/model-server.ts';
import { auditOf, UNCONFINED } from '../../support/sandbox.ts';
import { CLI, world } from '../../support/world.ts';

test('cordon cron adds, runs, shows and removes, from any folder', async () => {
  const model = await modelServer([
    call('terminal', { command: 'pwd' }),
    seeing(({ output }) => `In ${output.trim()}\x1b[2J`),
  ]);
  const project = world({ config: { ...UNCONFINED, ...model.config() } });
  const cron = (...args) => project.cordon(['cron', ...args], { cwd: project.home });

  const flags = ['--name', 'where', '--timezone', 'Asia/Tokyo', '--json'];
  const added = JSON.parse((await project.cordon(['cron', 'add', 'daily at 9am', 'Say', 'where.', ...flags])).stdout);
  expect(added).toMatchObject({
    prompt: 'Say where.',
    state: 'scheduled',
    nextRun: expect.stringContaining('T00:00:00'),
  });
  expect(await cron('run', 'where')).toMatchObject({ exitCode: 0, stdout: `In ${project.workspace}\\e[2J\n` });
  const [listed, results] = await Promise.all([cron('list'), cron('results', added.id, '--json')]);
  expect(listed.stdout).toMatch(/where +daily at 9am +local +scheduled .* 09:00 Asia\/Tokyo +completed/);
  expect(JSON.parse(results.stdout)).toMatchObject({ status: 'completed', conversationId: expect.any(String) });
  expect((await cron('remov', 'where')).stderr).toContain('Did you mean "remove"?');
  expect((await cron('add', '2h', 'x', '--skill', 'absent')).stderr).toContain('no skill "absent"');
  expect((await cron('remove', 'where')).exitCode).toBe(0);
  expect(auditOf(project).find(({ tool }) => tool === 'terminal').origin).toMatchObject({
    job: expect.stringMatching(/^schedule \w+/),
    agent: 'cordon cron',
    conversation: expect.any(String),
  });
  expect(await cron('run', 'where')).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('no schedule "where"'),
  });
});

test('`cordon exec` loads neither the schedules nor the gateway', () => {
  const script = readFileSync(join(dirname(CLI), 'exec/main.js'), 'utf8');
  const marks = ['audit_events', 'schedule_runs', 'gateway_inbox', 'Telegram said'];
  expect(marks.filter((mark) => script.includes(mark))).toEqual(['audit_events']);
});
