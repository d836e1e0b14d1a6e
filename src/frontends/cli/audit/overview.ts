import type { AuditEntry } from '../../../audit/types.ts';
import { findingsOf } from '../../shared/format/audit.ts';

export type Bar = { start: number; entries: number; blocked: number };
export type BlockedPath = {
  path: string;
  count: number;
  inferred: number;
  byWatcher: number;
  rules: Set<string>;
  last: string;
};

export type Overview = {
  entries: number;
  blocked: number;
  stepMs: number;
  /** One for each step up to the last entry, the empty ones too. */
  bars: Bar[];
  /** The most often blocked first. */
  paths: BlockedPath[];
  /** Blocked writes to paths beyond those. */
  otherWrites: number;
};

const MINUTE = 60_000;
/** From one minute to 5, 15, an hour, 3, 6, a day, a week and so on. Each step is a whole number of the last. */
const STEP_FACTORS = [5, 3, 4, 3, 2, 4, 7, 4];
const MIN_BARS = 24;
const MAX_BARS = 72;
const MAX_PATHS = 2000;

/** Sums up any number of entries in bounded memory. */
export function overviewOf(entries: Iterable<AuditEntry>): Overview {
  const overview: Overview = { entries: 0, blocked: 0, stepMs: MINUTE, bars: [], paths: [], otherWrites: 0 };
  const factors = [...STEP_FACTORS];
  const paths = new Map<string, BlockedPath>();
  let bars = new Map<number, Bar>();
  let [earliest, latest] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  const startOf = (time: number): number => Math.floor(time / overview.stepMs) * overview.stepMs;

  function addToBar({ start: time, entries, blocked }: Bar): void {
    const start = startOf(time);
    const bar = bars.get(start) ?? { start, entries: 0, blocked: 0 };
    bars.set(start, { start, entries: bar.entries + entries, blocked: bar.blocked + blocked });
  }

  for (const entry of entries) {
    const time = Date.parse(entry.time);
    const blocked = Number(entry.blockedBy !== null);
    [earliest, latest] = [Math.min(earliest, time), Math.max(latest, time)];
    while ((latest - earliest) / overview.stepMs >= MAX_BARS) {
      overview.stepMs *= factors.shift() ?? 2;
      const finer = bars.values();
      bars = new Map();
      for (const bar of finer) addToBar(bar);
    }
    addToBar({ start: time, entries: 1, blocked });
    overview.entries += 1;
    overview.blocked += blocked;
    if (blocked) overview.otherWrites += addBlockedWrites(paths, entry);
  }

  const first = Math.min(earliest, latest - (MIN_BARS - 1) * overview.stepMs);
  for (let start = startOf(first); overview.entries > 0 && start <= latest; start += overview.stepMs) {
    overview.bars.push(bars.get(start) ?? { start, entries: 0, blocked: 0 });
  }
  overview.paths = [...paths.values()].sort((a, b) => b.count - a.count);
  return overview;
}

/** Returns how many there was no room for. */
function addBlockedWrites(paths: Map<string, BlockedPath>, entry: AuditEntry): number {
  let unlisted = 0;
  const seen = new Set<string>();
  for (const { state, access, subject: path, rule, inferred, byWatcher } of findingsOf(entry)) {
    if (state !== 'blocked' || (access ?? 'write') !== 'write' || !path) continue;
    const group = paths.get(path) ?? { path, count: 0, inferred: 0, byWatcher: 0, rules: new Set(), last: '' };
    if (rule) group.rules.add(rule);
    if (seen.has(path)) continue;
    seen.add(path);
    group.count += 1;
    group.inferred += Number(inferred === true);
    group.byWatcher += Number(byWatcher === true);
    group.last = entry.time;
    if (paths.has(path) || paths.size < MAX_PATHS) paths.set(path, group);
    else unlisted += 1;
  }
  return unlisted;
}
