import { Cron, CronDate } from 'croner';
import { CordonError, messageOf } from '../../base/errors.ts';
import { parseDuration } from '../../base/quantities.ts';

/** Times are milliseconds since 1970. */
export type Timing =
  { kind: 'cron'; pattern: string } | { kind: 'interval'; everyMs: number } | { kind: 'once'; at: number };

const MINUTE_MS = 60_000;
const LONGEST_MS = 3660 * 86_400_000;
const MAX_CHARS = 200;
const EXAMPLES = 'Write it like "every 2h", "in 30m", "weekdays at 9am", "0 9 * * *" or "2030-01-31T09:00".';

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[t ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)?(z|[+-]\d\d:?\d\d)?)?$/;
const DAYS_AND_TIME = /^(?:every |on )?([a-z][a-z, ]*?) (?:at )?(noon|midnight|\d{1,2}(?::\d\d)? ?(?:[ap]m)?)$/;
const PART_OF_DAY = /^(.+) (morning|afternoon|evening)s? at (\d{1,2})(:\d\d)? ?([ap]m)?$/;
const HOURS = 'one two three four five six seven eight nine ten eleven twelve'.split(' ');
const WEEKDAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const DAY_GROUPS = new Map(Object.entries({ day: '*', daily: '*', everyday: '*', weekday: '1-5', weekend: '0,6' }));

const invalid = (text: string, why: string): CordonError =>
  new CordonError('INVALID_ARGUMENT', `${JSON.stringify(text)} is not a schedule: ${why}`);

/** The zone's canonical name. With none, the host's. */
export function zoneNamed(name?: string): string {
  try {
    return new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone ?? 'UTC';
  } catch (cause) {
    throw new CordonError('INVALID_ARGUMENT', `There is no time zone "${name}". Name one like Europe/Berlin.`, {
      cause,
    });
  }
}

function durationOf(words: string): number | undefined {
  // A bare number could be seconds, minutes or an hour of the day.
  if (!/[a-z]/.test(words)) return undefined;
  const length = parseDuration(words.replace(/^(?:an? )?(minute|hour|day|week)$/, '1 $1'));
  return length !== undefined && length <= LONGEST_MS ? length : undefined;
}

function dayField(word: string): string | undefined {
  const singular = word.replace(/s$/, '');
  const day = singular.length < 3 ? -1 : WEEKDAYS.findIndex((name) => name.startsWith(singular));
  return DAY_GROUPS.get(singular) ?? (day < 0 ? undefined : String(day));
}

/** "morning at nine" as "day at 9am". Where the part of the day and the hour disagree, it stays as it is. */
function withPlainHour(words: string): string {
  const inDigits = words.replace(/(?<= at )[a-z]+/, (word) => String(HOURS.indexOf(word) + 1 || word));
  const [, days, part, hour, minutes = '', half] = PART_OF_DAY.exec(inDigits) ?? [];
  if (!part) return inDigits;
  const implied = part === 'morning' ? 'am' : 'pm';
  if ((half ?? implied) !== implied || hour === '12') return words;
  return `${days === 'every' ? 'every day' : days} at ${hour}${minutes}${Number(hour) > 12 && implied === 'pm' ? '' : implied}`;
}

function patternOfWords(words: string): string | undefined {
  const [, days, time] = DAYS_AND_TIME.exec(withPlainHour(words)) ?? [];
  if (!days || !time) return undefined;
  const fields = days.split(/(?:,| and\b| )+/).map(dayField);
  const clock = time.replace('noon', '12:00').replace('midnight', '0:00');
  const [, hours, minutes = '0', half] = /^(\d+)(?::(\d+))? ?([ap])?/.exec(clock) ?? [];
  if (fields.includes(undefined) || (half && (Number(hours) < 1 || Number(hours) > 12))) return undefined;
  const hour = half ? (Number(hours) % 12) + (half === 'p' ? 12 : 0) : Number(hours);
  return `${Number(minutes)} ${hour} * * ${fields.includes('*') ? '*' : fields.join(',')}`;
}

function instantOf(words: string, zone: string): number | undefined {
  const [, day, hour = '00', minute = '00', second = '00', offset] = ISO_TIME.exec(words) ?? [];
  // Date would take 30 February for a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return undefined;
  const local = `${day}T${hour}:${minute}:${second}`;
  return (offset ? Date.parse(local + offset.toUpperCase()) : new CronDate(local, zone).getTime()) || undefined;
}

function read(text: string, zone: string, now: number): Timing {
  const words = text.trim().toLowerCase().replace(/\s+/g, ' ');
  const delay = words.startsWith('in ') ? durationOf(words.slice('in '.length)) : undefined;
  const at = delay === undefined ? instantOf(words, zone) : now + delay;
  if (at !== undefined) return { kind: 'once', at };

  const everyMs = durationOf(words.replace(/^every /, ''));
  if (everyMs !== undefined) {
    if (everyMs < MINUTE_MS) throw invalid(text, 'the shortest interval is one minute.');
    return { kind: 'interval', everyMs };
  }

  const pattern = patternOfWords(words) ?? (/^(@[a-z]+|[\d*]\S*( \S+){4})$/.test(words) ? words : undefined);
  // croner takes a pattern with a colon for a date.
  if (pattern === undefined || pattern.includes(':')) throw invalid(text, `it fits no known form. ${EXAMPLES}`);
  return { kind: 'cron', pattern };
}

/** It accepts only what will come round at least once after `now`. */
export function parseTiming(text: string, zone: string, now: number): Timing {
  if (text.length > MAX_CHARS) throw invalid(`${text.slice(0, 20)}…`, `it is over ${MAX_CHARS} characters.`);
  const timing = read(text, zone, now);
  let next: number | null;
  try {
    next = nextTime(timing, zone, now);
  } catch (error) {
    throw invalid(text, `${messageOf(error).replace(/^CronPattern: |\.$/g, '')}. ${EXAMPLES}`);
  }
  if (next === null) throw invalid(text, timing.kind === 'once' ? 'that time has passed.' : 'that day never comes.');
  return timing;
}

/** The first time after `now`, or null. An interval keeps in step with `lastDue`, so a late run moves no other. */
export function nextTime(timing: Timing, zone: string, now: number, lastDue = now): number | null {
  switch (timing.kind) {
    case 'once':
      return timing.at > now ? timing.at : null;
    case 'interval':
      return now + timing.everyMs - ((now - lastDue) % timing.everyMs);
    case 'cron':
      return new Cron(timing.pattern, { timezone: zone }).nextRun(new Date(now))?.getTime() ?? null;
  }
}

/** As `2030-01-31 09:00 Europe/Berlin`. */
export function localTime(time: number, zone: string): string {
  return `${new Date(time).toLocaleString('sv-SE', { timeZone: zone, dateStyle: 'short', timeStyle: 'short' })} ${zone}`;
}
