import { expect, test } from 'vitest';
import { parseTiming, zoneNamed } from '../../../src/agent/schedules/timing.ts';

const NOW = Date.parse('2030-01-01T12:00Z');
const cron = (pattern) => ({ kind: 'cron', pattern });
const every = (minutes) => ({ kind: 'interval', everyMs: minutes * 60_000 });
const once = (time) => ({ kind: 'once', at: Date.parse(time) });

test.each([
  ['30m', every(30)],
  ['every 2h', every(120)],
  [' Every  90 Minutes ', every(90)],
  ['every hour', every(60)],
  ['every 1d', every(1440)],
  ['in 30m', once('2030-01-01T12:30Z')],
  ['in an hour', once('2030-01-01T13:00Z')],
  ['2030-07-01T09:00', once('2030-07-01T07:00Z')],
  ['2030-02-01 09:00:30', once('2030-02-01T08:00:30Z')],
  ['2030-02-01', once('2030-01-31T23:00Z')],
  ['2030-02-01T09:00:00.123456-05:00', once('2030-02-01T14:00Z')],
  ['2030-02-01T09:00Z', once('2030-02-01T09:00Z')],
  ['weekdays at 9am', cron('0 9 * * 1-5')],
  ['weekends at noon', cron('0 12 * * 0,6')],
  ['every day at 12am', cron('0 0 * * *')],
  ['daily at 12:05 PM', cron('5 12 * * *')],
  ['every monday 18:30', cron('30 18 * * 1')],
  ['every mon, tues and Thursdays at midnight', cron('0 0 * * 1,2,4')],
  ['every morning at nine', cron('0 9 * * *')],
  ['every evening at 6:30', cron('30 18 * * *')],
  ['friday afternoons at 15:00', cron('0 15 * * 5')],
  ['weekdays at five pm', cron('0 17 * * 1-5')],
  ['0 9 * * *', cron('0 9 * * *')],
  ['*/15 8-17 * JAN MON-FRI', cron('*/15 8-17 * jan mon-fri')],
  ['@daily', cron('@daily')],
])('%s', (text, timing) => {
  expect(parseTiming(text, 'Europe/Berlin', NOW)).toEqual(timing);
});

test.each(
  [
    ['', 'no known form'],
    ['30', 'no known form'],
    ['every 5s', 'one minute'],
    ['every 2 months', 'no known form'],
    ['in 99999999d', 'no known form'],
    ['weekdays at 13pm', 'no known form'],
    ['every morning at 9pm', 'no known form'],
    ['every morning at 15:00', 'no known form'],
    ['every evening at twelve', 'no known form'],
    ['someday at 9am', 'no known form'],
    ['daily at 25:00', 'hour'],
    ['61 * * * *', 'minute'],
    ['* * * * * *', 'no known form'],
    ['0 0 30 2 *', 'never comes'],
    ['2030-02-30T09:00', 'no known form'],
    ['2020-01-01T09:00', 'has passed'],
    ['x'.repeat(1e6), 'over 200'],
  ].map(([text, why]) => ({ text, why })),
)('refused, case %#: $why', ({ text, why }) => {
  expect(() => parseTiming(text, 'UTC', NOW)).toThrow(new RegExp(`is not a schedule: .*${why}`));
});

test('an unknown zone is refused', () => {
  expect(zoneNamed('europe/berlin')).toBe('Europe/Berlin');
  expect(() => zoneNamed('Mars/Olympus')).toThrow('no time zone');
});
