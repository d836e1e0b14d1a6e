import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { erase } from '../../../src/agent/memory/forget.ts';
import { openSkills } from '../../../src/agent/personal.ts';
import { openScheduling } from '../../../src/agent/schedules/open.ts';
import { openStore } from '../../../src/base/store/store.ts';
import { Mailbox } from '../../../src/frontends/gateway/mailbox.ts';
import { residentIn, skillText } from '../../support/personal-agent.ts';
import { UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';
import { planIn } from '../schedules/harness.ts';

const linesOf = ({ stdout }) => stdout.split('\n').filter(Boolean).map(JSON.parse);

/** The index stores a word less the start that it shares with the one before, so `words` should be words' ends. */
function onDisk(project, words) {
  // Read by another process: closing the file here would drop this process's locks on it.
  const bytes = execFileSync('sh', ['-c', 'cat state.db*'], { cwd: project.path('~/.cordon'), maxBuffer: 2 ** 26 });
  return words.filter((word) => bytes.includes(word));
}

test('forget leaves no byte in the store, its index or its log, while another process has it open', async () => {
  const project = world({ config: UNCONFINED });
  const source = await residentIn(project);
  await source.call('memory', { action: 'add', content: 'Lives at qqoldstreet' }, 'I live at qqoldstreet');
  await project.cordon(['memory', 'edit', '1', `Lives at "zznewstreet" ${'and so on '.repeat(900)}`]);
  const later = await residentIn(project);
  await later.call('memory', { action: 'add', content: 'Keeps a capybara' });
  expect((await later.call('memory', { action: 'search', query: 'lives' })).total).toBe(1);
  expect((await later.call('session_search', { query: 'live' })).results).toHaveLength(1);
  const words = ['oldstreet', 'newstreet', 'capybara'];
  const { stdout: shown } = await project.cordon(['memory', 'show', '2']);
  expect(shown).toMatch(/^1 {2}replaced.*message 1: I live at qqoldstreet.*\n2 {2}current/s);

  const id = source.agent.conversationId;
  const forgotten = await project.cordon(['memory', 'forget', '2', '--json']);
  expect(linesOf(forgotten)).toEqual([
    {
      erased: { entries: ['1', '2'], conversations: [], skillVersions: [] },
      remaining: { conversations: [id], schedules: [], files: [] },
    },
  ]);
  expect(onDisk(project, words)).toEqual(['oldstreet', 'capybara']);
  await project.cordon(['memory', 'forget', '--conversation', id]);
  expect(onDisk(project, words)).toEqual(['capybara']);
  expect((await project.cordon(['audit', 'verify'])).exitCode).toBe(0);

  await project.cordon(['memory', 'forget', '3', '--with-conversations']);
  expect(onDisk(project, words)).toEqual([]);
});

test("forget erases schedules' results too, and names a schedule whose prompt quotes the entry", async () => {
  const project = world({ config: UNCONFINED });
  const { call, runtime, agent } = await residentIn(project);
  await call('memory', { action: 'add', content: 'Lives at qqoldstreet' });
  const { schedules, runs } = openScheduling(runtime);
  const schedule = schedules.add(planIn('every 2h'));
  for (const [answer, conversationId] of [
    ['I recall: Lives at qqoldstreet.', null],
    ['The house on zzreworded road', agent.conversationId],
    ['Fed the capybara', null],
  ]) {
    runs.finish(runs.claim(schedule).runId, { status: 'completed', blocked: 0, answer, conversationId });
  }
  await project.cordon(['memory', 'forget', '1', '--with-conversations']);
  expect(onDisk(project, ['oldstreet', 'reworded', 'capybara'])).toEqual(['capybara']);

  const { id } = schedules.add(planIn('every 2h', 'Note: Drives a van'));
  await project.cordon(['memory', 'add', 'Drives a van']);
  expect((await project.cordon(['memory', 'forget', '2'])).stdout).toContain(`cordon cron remove ${id}`);
});

test("forget erases the text from skills' versions, and names the file that still has it", async () => {
  const file = '~/.cordon/skills/visit/SKILL.md';
  const text = skillText('visit', 'Note: Lives at qqoldstreet. Bring hay.').replaceAll('\n', '\r\n');
  const project = world({ config: UNCONFINED, files: { [file]: text } });
  const { runtime } = await residentIn(project);
  const skills = openSkills(runtime);
  skills.recordUse('visit', skills.filesOf(skills.get('visit')), 'abc');
  await project.cordon(['memory', 'add', 'Lives at qqoldstreet']);

  expect(linesOf(await project.cordon(['memory', 'forget', '1', '--json']))).toMatchObject([
    { erased: { skillVersions: ['visit'] }, remaining: { files: [project.path(file)] } },
  ]);
  expect(onDisk(project, ['oldstreet', 'Bring hay'])).toEqual(['Bring hay']);
  expect(skills.versions.filesOf('visit', 1).get('SKILL.md').bytes.toString()).toContain('Note: [erased]. Bring hay.');
});

test("forget erases the gateway's queued messages, and tells their users", async () => {
  const project = world({ config: UNCONFINED });
  const { runtime } = await residentIn(project);
  const mailbox = new Mailbox(runtime, { name: 'telegram', maxChars: 100 }, openScheduling(runtime).presence);
  const [waiting, running, other] = ['Lives at qqoldstreet?', 'So: Lives at qqoldstreet', 'Feed the capybara'].map(
    (text, key) => mailbox.accept(String(key), '7', text),
  );
  mailbox.begin(running);
  // The entry spans two pieces, and the first is on its way.
  mailbox.post('7', { text: `${'x'.repeat(90)} Lives at qqoldstreet`, fixedWidth: false });
  const sending = mailbox.nextToSend();
  await project.cordon(['memory', 'add', 'Lives at qqoldstreet']);
  await project.cordon(['memory', 'forget', '1']);

  expect(onDisk(project, ['oldstreet', 'capybara'])).toEqual(['capybara']);
  expect([mailbox.begin(waiting), mailbox.begin(other)]).toEqual([false, true]);
  mailbox.sent(sending);
  for (const told of [/^A message to you was erased/, /^A message of yours was erased/]) {
    expect(mailbox.nextToSend().text).toMatch(told);
    mailbox.sent(mailbox.nextToSend());
  }
  expect(mailbox.nextToSend()).toBeUndefined();
});

test('forget says so when a reader keeps the log from being emptied', async () => {
  const project = world({ config: UNCONFINED });
  const { store } = (await residentIn(project)).runtime;
  const reader = openStore(project.path('~/.cordon'));
  reader.db.exec('BEGIN; SELECT * FROM store');
  store.db.pragma('busy_timeout = 0');
  expect(() => erase(store, [], [])).toThrow(/bytes are still in/);
  reader.close();
  erase(store, [], []);
});

test('cordon memory adds, lists and refuses', async () => {
  const project = world();
  expect((await project.cordon(['memory', 'add', '--user', 'Likes', 'tea\nand cake'])).stdout).toBe(
    'Remembered as 1.\n',
  );
  expect((await project.cordon(['memory'])).stdout).toMatch(/\n1 +user +profile +in prompt +Likes tea\\nand cake\n$/);
  expect(await project.cordon(['memory', 'add', `ghp_${'a1B2'.repeat(9)}`])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('secret'),
  });
  expect((await project.cordon(['memory', 'forget', '1', '7'])).stderr).toContain('no memory "7"');
  expect(linesOf(await project.cordon(['memory', '--all', '--json']))).toMatchObject([
    { id: '1', source: { by: 'user' } },
  ]);
});

test('cordon search shows the matching lines, as text', async () => {
  const project = world({ config: UNCONFINED });
  const { agent } = await residentIn(project, { frontEnd: 'job' });
  await agent.send('First line\nthe \x1b[2J café\nlast line');
  const { stdout } = await project.cordon(['search', 'cafe']);
  expect(stdout).toMatch(new RegExp(`^${agent.conversationId} .*\\n {2}\\S+ user +the \\\\e\\[2J café\\n$`));
});
