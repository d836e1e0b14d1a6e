import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { openScheduling } from '../../../src/agent/schedules/open.ts';
import { openStore } from '../../../src/base/store/store.ts';
import { planIn } from '../../agent/schedules/harness.ts';
import { call } from '../../support/agent-task.ts';
import { auditOf } from '../../support/sandbox.ts';
import { OWNER, STRANGER } from '../../support/telegram-server.ts';
import { PATIENT, withBot } from './harness.ts';

const HOUR = 3_600_000;

/** Its schedules were added `agoMs` ago. */
function schedulingIn(project, agoMs) {
  const store = openStore(project.path('~/.cordon'));
  onTestFinished(store.close);
  const { schedules, runs } = openScheduling({ store }, () => Date.now() - agoMs);
  const add = (prompt, more = {}) =>
    schedules.add({ ...planIn('every 1d', prompt), workspace: project.workspace, deliver: 'telegram', ...more });
  return { add, runs, schedules, store };
}

test('each run is fresh and has nobody to ask, and its result goes only to a listed user', async () => {
  const script = ({ last }) => {
    if (last.role === 'tool') return 'I was refused.';
    return { tidy: call('terminal', { command: 'rm -rf old' }), quiet: '[SILENT]', leak: 'Private.' }[last.content];
  };
  const { telegram, model, project, logs, start } = await withBot(script, { files: { 'old/a': 'a' } });
  const { add, runs, schedules } = schedulingIn(project, 25 * HOUR);
  const all = [
    add('tidy'),
    add('quiet'),
    add('leak', { deliver: `telegram:${STRANGER}` }),
    add('lost', { workspace: project.path('gone') }),
  ];
  let ahead = 0;
  const gateway = start({ now: () => Date.now() + ahead });
  const statuses = () => all.flatMap(({ id }) => runs.of(id, 9).map(({ status }) => status));
  await expect.poll(statuses, PATIENT).toEqual(['completed', 'completed', 'completed', 'failed']);
  for (const { id } of all.slice(1)) schedules.pause(id);
  ahead = 24 * HOUR;
  await expect.poll(() => telegram.messages.length, PATIENT).toBe(3);
  await gateway.stop();

  const tidied =
    'Schedule "tidy" completed.\n\nI was refused.\n\nActions refused: 1. `cordon audit --blocked` says why.';
  expect(telegram.textsTo(OWNER).sort()).toEqual([
    expect.stringMatching(/"lost" failed.*gone does not exist/s),
    tidied,
    tidied,
  ]);
  expect(telegram.textsTo(STRANGER)).toEqual([]);
  expect(logs.join('\n')).toContain('is not a listed user');
  expect(existsSync(project.path('old'))).toBe(true);
  const openings = model.requests.filter(({ last }) => last.content === 'tidy');
  expect(openings.map(({ messages, toolNames }) => [messages.length, toolNames.includes('cronjob')])).toEqual([
    [1, false],
    [1, false],
  ]);
  expect(new Set(auditOf(project, { blocked: true }).map(({ sandboxId }) => sandboxId)).size).toBe(2);
});

test('two gateways claim each run once, and one reports the run that the other died in', async () => {
  const script = ({ last }) =>
    last.content === 'hang' ? { text: 'Working', afterText: 'stall' } : `Did ${last.content}.`;
  const { telegram, model, project, logs, spawn } = await withBot(script);
  const { add, runs, store } = schedulingIn(project, 30 * 24 * HOUR + HOUR);
  const gateways = [spawn().child, spawn().child];
  await expect.poll(() => logs.join('').match(/The gateway is up/g)?.length, PATIENT).toBe(2);
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  for (const name of names) add(name);
  for (const name of names) await telegram.message(`Did ${name}.`);

  const hanging = add('hang');
  await expect.poll(() => model.requests.length, PATIENT).toBe(names.length + 1);
  const owner = store.db.prepare("SELECT owner ->> 'pid' FROM schedule_runs WHERE status = 'running'").pluck().get();
  gateways.find(({ pid }) => pid === owner).kill('SIGKILL');
  await telegram.message('Schedule "hang" was interrupted.');
  const survivor = gateways.find(({ pid }) => pid !== owner);
  survivor.kill();
  expect((await survivor).exitCode).toBe(0);
  expect(model.requests.map(({ last }) => last.content).sort()).toEqual([...names, 'hang']);
  expect(runs.of(hanging.id, 9).map(({ status }) => status)).toEqual(['interrupted']);
}, 240_000);
