import { expect, onTestFinished, test } from 'vitest';
import { openScheduling } from '../../../src/agent/schedules/open.ts';
import { Runs } from '../../../src/agent/schedules/runs.ts';
import { thisProcess } from '../../../src/base/host/liveness.ts';
import { openStore } from '../../../src/base/store/store.ts';
import { world } from '../../support/world.ts';
import { planIn } from './harness.ts';

const MINUTE = 60_000;
const DONE = { status: 'completed', answer: 'Done.', blocked: 0, conversationId: null } as const;

function scheduled(when, { from = '2030-01-01T00:00Z', ...wish } = {}) {
  const store = openStore(world({ git: false }).path('~/.cordon'));
  onTestFinished(store.close);
  const clock = { now: Date.parse(from) };
  const { schedules, runs, presence } = openScheduling({ store }, () => clock.now);
  const schedule = schedules.add(planIn(when, 'Do it.', { now: clock.now, ...wish }));
  /** Lets time pass, and gives the times of the runs. */
  function pass(minutes, step = 10) {
    const times = [];
    for (let passed = 0; passed < minutes; passed += step) {
      clock.now += step * MINUTE;
      for (let claim = runs.claimDue(); claim; claim = runs.claimDue()) {
        runs.finish(claim.runId, DONE);
        times.push(new Date(clock.now).toISOString().slice(5, 16));
      }
    }
    return times;
  }
  return { store, clock, schedules, runs, presence, schedule, id: schedule.id, pass };
}

// Berlin's clocks go from 02:00 to 03:00 on 31 March 2030, and from 03:00 to 02:00 on 27 October. Times are UTC.
test.each([
  {
    why: 'nine stays nine',
    when: 'daily at 9am',
    from: '2030-03-30',
    times: ['03-30T08:00', '03-31T07:00', '04-01T07:00'],
  },
  {
    why: 'a skipped time runs as the clocks jump',
    when: '30 2 * * *',
    from: '2030-03-30',
    times: ['03-30T01:30', '03-31T01:00', '04-01T00:30'],
  },
  {
    why: 'a repeated time runs once',
    when: '30 2 * * *',
    from: '2030-10-26',
    times: ['10-26T00:30', '10-27T00:30', '10-28T01:30'],
  },
  {
    why: 'an interval is elapsed time',
    when: 'every 1d',
    from: '2030-10-26',
    times: ['10-27T00:00', '10-28T00:00', '10-29T00:00'],
  },
])('daylight saving: $why', ({ when, from, times }) => {
  expect(scheduled(when, { from, zone: 'Europe/Berlin' }).pass(3 * 1440)).toEqual(times);
});

test.each(['2030-03-30T22:00Z', '2030-10-26T22:00Z'])(
  'an hourly pattern runs every hour of the night from %s',
  (from) => {
    expect(scheduled('0 * * * *', { from, zone: 'Europe/Berlin' }).pass(360)).toHaveLength(6);
  },
);

test.each(['every 1h', '0 * * * *'])('after downtime, %s catches up once and keeps its rhythm', (when) => {
  const { pass, clock } = scheduled(when);
  clock.now += (5 * 1440 + 10) * MINUTE;
  expect(pass(110)).toEqual(['01-06T00:20', '01-06T01:00', '01-06T02:00']);
});

test('a single time and a limit run out', () => {
  const once = scheduled('in 30m');
  expect(once.pass(1440, 720)).toEqual(['01-01T12:00']);
  expect(() => once.schedules.resume(once.id)).toThrow('no time left');
  expect(scheduled('every 1h', { repeat: 2 }).pass(600)).toEqual(['01-01T01:00', '01-01T02:00']);
});

test('it never overlaps itself, by the clock or by hand', () => {
  const { runs, schedule, pass } = scheduled('every 10m');
  const { runId } = runs.claim(schedule);
  expect(pass(60)).toEqual([]);
  expect(() => runs.claim(schedule)).toThrow('is running now');
  runs.finish(runId, DONE);
  expect(pass(1, 1)).toHaveLength(1);
});

test('a pause is not caught up, and a run on request moves nothing', () => {
  const { schedules, id, pass } = scheduled('0 * * * *');
  schedules.pause(id);
  expect(pass(130)).toEqual([]);
  schedules.resume(id);
  expect(pass(10)).toEqual([]);
  schedules.request(id);
  expect(pass(40)).toEqual(['01-01T02:30', '01-01T03:00']);
});

test('a run on another machine is given up only when its signs of life stop, and is reported once', () => {
  const { store, runs, presence, clock, schedules, id } = scheduled('every 1h', { deliver: 'telegram' });
  const elsewhere = new Runs(store, {
    ...presence,
    owner: JSON.stringify({ ...thisProcess(), host: 'far', boot: 'b' }),
  });
  clock.now += 60 * MINUTE;
  const { runId } = elsewhere.claimDue();
  clock.now += 5 * MINUTE;
  elsewhere.renew(runId);
  expect(runs.closeAbandoned()).toEqual([]);
  clock.now += 5 * MINUTE;
  expect(runs.closeAbandoned()).toMatchObject([{ status: 'interrupted' }]);
  expect(runs.claimDue()).toBeUndefined();

  schedules.remove(id);
  const taken = [];
  expect(() => runs.handOver('telegram', () => JSON.parse(''))).toThrow();
  for (const platform of ['tele', 'telegram', 'telegram']) runs.handOver(platform, () => taken.push(platform));
  expect(taken).toEqual(['telegram']);
});

test('the last 100 results are kept', () => {
  const { runs, id, pass } = scheduled('every 10m');
  expect(pass(1050)).toHaveLength(105);
  expect(runs.of(id, 1000).map((run) => run.id)).toEqual(Array.from({ length: 100 }, (_, index) => 105 - index));
});

test.each(['local', 'telegram'])('a schedule removed during its run leaves no result behind (%s)', (deliver) => {
  const { runs, schedules, schedule, id } = scheduled('every 10m', { deliver });
  const { runId } = runs.claim(schedule);
  schedules.remove(id);
  expect(runs.finish(runId, DONE).answer).toBe('Done.');
  const delivered = [];
  runs.handOver('telegram', ({ answer }) => delivered.push(answer));
  expect(delivered).toEqual(deliver === 'local' ? [] : ['Done.']);
  expect(runs.of(id, 1)).toEqual([]);
});
