import type { Store } from '../../base/store/store.ts';
import type { Schedule, SchedulePlan } from './types.ts';

const MIGRATIONS = [
  `CREATE TABLE schedules (
     id TEXT PRIMARY KEY,
     plan TEXT NOT NULL, -- JSON
     paused INTEGER NOT NULL,
     next_at INTEGER,
     started INTEGER NOT NULL DEFAULT 0,
     requested INTEGER NOT NULL DEFAULT 0 -- one more run was asked for, out of turn
   ) STRICT;
   CREATE TABLE schedule_runs (
     id INTEGER PRIMARY KEY AUTOINCREMENT,
     schedule TEXT NOT NULL, -- no foreign key: a run may outlast its schedule, and must still be reported
     name TEXT NOT NULL,
     status TEXT NOT NULL,
     owner TEXT NOT NULL,
     seen_at INTEGER NOT NULL,
     started_at INTEGER NOT NULL,
     ended_at INTEGER,
     answer TEXT NOT NULL DEFAULT '',
     blocked INTEGER NOT NULL DEFAULT 0,
     conversation TEXT,
     deliver TEXT,
     undelivered INTEGER NOT NULL DEFAULT 0
   ) STRICT;
   CREATE INDEX schedule_runs_by_schedule ON schedule_runs (schedule, id);
   CREATE UNIQUE INDEX schedule_runs_running ON schedule_runs (schedule) WHERE status = 'running';
   CREATE INDEX schedule_runs_undelivered ON schedule_runs (id) WHERE undelivered = 1;`,
];

export type ScheduleRow = { id: string; plan: string; paused: number; next_at: number | null; started: number };

export const migrateSchedules = (store: Store): void => store.migrate('schedules', MIGRATIONS);

export function scheduleOf({ id, plan, paused, next_at: nextAt, started }: ScheduleRow): Schedule {
  return { ...(JSON.parse(plan) as SchedulePlan), id, paused: paused === 1, nextAt, started };
}

/** The results of removed schedules, once they have ended and been delivered. No command could show or remove them. */
export function dropOrphanedRuns({ db }: Store): void {
  db.exec(`DELETE FROM schedule_runs
    WHERE schedule NOT IN (SELECT id FROM schedules) AND status != 'running' AND NOT undelivered`);
}
