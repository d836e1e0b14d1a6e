import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { call, seeing } from '../../support/agent-task.ts';
import { describeWith } from '../../support/needs.ts';
import { skillText } from '../../support/personal-agent.ts';
import { auditOf } from '../../support/sandbox.ts';
import { OWNER } from '../../support/telegram-server.ts';
import { withBot } from './harness.ts';

describeWith(['docker'], 'the personal agent, from a phone', () => {
  test('is approved by button, learns, and after a restart uses what it learnt on a schedule', async () => {
    // The script is told neither value: the scheduled run can have them only from the memory and the skill.
    const [codename, reading] = [1, 2].map(() => randomBytes(4).toString('hex'));
    let found: string[];
    let remembered: string;
    const script = [
      call('terminal', { command: 'test -e /.dockerenv && rm -rf stale && cat codename && ls gauges' }),
      seeing(({ output }) => {
        found = output.trim().split('\n');
        return call('memory', { action: 'add', target: 'memory', content: `The codename is ${found[0]}` });
      }),
      () =>
        call('skill_manage', {
          action: 'create',
          name: 'gauge',
          content: skillText('gauge', `Run \`cat gauges/${found[1]}\`.`),
        }),
      call('cronjob', {
        action: 'create',
        name: 'morning',
        schedule: 'every day at 9am',
        prompt: 'Report.',
        skills: ['gauge'],
      }),
      'All set.',
      ({ system, last }) => {
        remembered = /The codename is (\w+)/.exec(system)[1];
        return call('skill_view', { name: /follow them: (\w+)/.exec(last.content)[1] });
      },
      seeing(({ content }) => call('terminal', { command: /`(.+)`/.exec(content)[1] })),
      seeing(({ output }) => `${remembered} reads ${output.trim()}`),
    ];
    const gauge = `gauges/${randomBytes(4).toString('hex')}`;
    const { telegram, model, project, start } = await withBot(script, {
      config: { terminal: { backend: 'docker' }, backends: { docker: { image: process.env.LAB_IMAGE_BUSYBOX } } },
      env: { DOCKER_HOST: process.env.LAB_DOCKER_HOST },
      files: { codename: `${codename}\n`, [gauge]: 'nothing yet', 'stale/draft': 'x' },
    });

    const evening = start({ now: () => Date.parse('2030-05-01T20:00Z') });
    telegram.say(OWNER, 'Clear the stale drafts, learn to read the gauge, and report every morning at nine.');
    for (const question of ['rm -rf stale', 'create skill gauge', 'Next: 2030-05-02 09:00 UTC']) {
      await telegram.press(OWNER, await telegram.message(question), 'Allow once');
    }
    await telegram.message('All set.');
    await evening.stop();
    expect(existsSync(project.path('stale'))).toBe(false);

    project.write(gauge, reading);
    const morning = start({ now: () => Date.parse('2030-05-02T09:00Z') });
    const report = await telegram.message('Schedule "morning"');
    await morning.stop();
    expect(report).toMatchObject({
      chat_id: OWNER,
      text: `Schedule "morning" completed.\n\n${codename} reads ${reading}`,
    });
    expect(model.rejections).toEqual([]);

    const acts = auditOf(project).filter(
      ({ tool }) => /^(terminal|memory|skill_|cron)/.test(tool) && tool !== 'skill_view',
    );
    expect(acts.map(({ tool, command, approvedBy }) => [tool, command, approvedBy])).toEqual([
      ['terminal', expect.stringContaining('rm -rf stale'), 'user'],
      ['memory', expect.stringContaining('add memory entry'), null],
      ['skill_manage', expect.stringContaining('create skill gauge'), 'user'],
      ['cronjob', 'create schedule morning', 'user'],
      ['cron', 'run schedule morning', null],
      ['terminal', `cat ${gauge}`, null],
    ]);
    expect(auditOf(project).map(({ command }) => command)).toContain('use skill gauge');
    expect(acts.filter(({ backend, exitCode }) => backend !== 'docker' || exitCode !== 0)).toEqual([]);
    expect(acts[0].sandboxId).not.toBe(acts.at(-1).sandboxId);
    expect((await project.cordon(['audit', 'verify'])).exitCode).toBe(0);
  }, 300_000);
});
