import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { openScheduling } from '../../../src/agent/schedules/open.ts';
import { openStore } from '../../../src/base/store/store.ts';
import { findLocations } from '../../../src/config/locations.ts';
import { planSchedules } from '../../../src/frontends/import/schedules.ts';
import { world } from '../../support/world.ts';

const daily = { kind: 'cron', expr: '0 9 * * *', display: '0 9 * * *' };
const JOBS = [
  {
    id: 'a1',
    name: 'Café news',
    prompt: 'Sum up.',
    schedule: daily,
    skill: 'news',
    deliver: 'origin',
    origin: { platform: 'telegram', chat_id: '7' },
    enabled: true,
  },
  {
    id: 'b2',
    name: null,
    prompt: 'Ping.',
    schedule: { kind: 'interval', minutes: 90 },
    repeat: { times: '5', completed: 2 },
    deliver: 'discord',
    model: 'big',
  },
  { id: 'c3', name: 'past', prompt: 'x', schedule: { kind: 'once', run_at: '2020-01-01T09:00:00+01:00' } },
  { id: 'd4', name: 'scripted', prompt: 'x', schedule: daily, script: 'check.py' },
  { id: 'e5', name: 'leaky', prompt: `Use ghp_${'a1'.repeat(18)}`, schedule: daily },
  { id: 'f6', schedule: { kind: 'lunar' } },
];

function importing(content) {
  const project = world({
    git: false,
    files: { '~/.hermes/cron/jobs.json': content, '~/.hermes/config.yaml': 'timezone: Asia/Tokyo\n' },
  });
  return {
    project,
    plan: () => planSchedules(project.path('~/.hermes'), findLocations({ env: project.env, cwd: project.workspace })),
  };
}

test.each([
  { form: 'as Hermes saves it', content: JSON.stringify({ jobs: JOBS, updated_at: '2026-01-01' }) },
  {
    form: 'a bare list, saved on Windows',
    content: Buffer.from(`\ufeff${JSON.stringify(JOBS, null, 2).replaceAll('\n', '\r\n')}`, 'utf16le'),
  },
])('schedules come over paused, and once: $form', async ({ content }) => {
  const { project, plan } = importing(content);
  const first = await plan();
  expect(existsSync(project.path('~/.cordon'))).toBe(false);
  expect(first.leftOut.map(({ what, why }) => `${what}: ${why}`)).toEqual(
    [/past: .*has passed/, /scripted: .*script/, /leaky: .*secret/, /number 6: its schedule/].map((why) =>
      expect.stringMatching(why),
    ),
  );
  expect(first.warnings.join('\n')).toMatch(/not sent to discord.*not big.*cron resume/s);
  await first.apply();
  expect((await plan()).carried).toEqual([]);

  const store = openStore(project.path('~/.cordon'));
  onTestFinished(store.close);
  const { schedules, runs } = openScheduling({ store }, () => Date.now() + 7 * 86_400_000);
  expect(schedules.list()).toMatchObject([
    { name: 'Café news', when: '0 9 * * *', zone: 'Asia/Tokyo', skills: ['news'], deliver: 'telegram:7', paused: true },
    { name: 'Ping.', timing: { everyMs: 90 * 60_000 }, repeat: 3, deliver: null, paused: true },
  ]);
  expect(runs.claimDue()).toBeUndefined();
});

test.each(['{"jobs": [', '{"tasks": []}', 'null'])('%s stops the import, and names the file', async (content) => {
  await expect(importing(content).plan()).rejects.toThrow(/Cannot import .*jobs\.json/);
});
