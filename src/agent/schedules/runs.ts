// Makes sure that a due schedule runs once, however many processes share the store. A process claims a run in a
// transaction that also sets the schedule's next time, and renews the claim while it works. If the process dies, the
// run is recorded as interrupted and is not repeated.

import { CordonError } from '../../base/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { atomically } from '../../base/store/transaction.ts';
import { dropOrphanedRuns, migrateSchedules, type ScheduleRow, scheduleOf } from './tables.ts';
import { nextTime } from './timing.ts';
import type { Presence, RunClaim, RunEnding, Schedule, ScheduledRun } from './types.ts';

const KEPT_RUNS = 100;
const ERASED = 'This result was erased by `cordon memory forget`.';
const SILENCE = '[SILENT]';
const RUN = `id, schedule AS scheduleId, name, status, answer, blocked, conversation AS conversationId, deliver,
  started_at AS startedAt, ended_at AS endedAt`;
const DUE = `SELECT * FROM schedules WHERE (requested OR (NOT paused AND next_at <= ?))
  AND id NOT IN (SELECT schedule FROM schedule_runs WHERE status = 'running') ORDER BY next_at LIMIT 1`;

const ABANDONED: RunEnding = {
  status: 'interrupted',
  answer: 'The process that ran it died. It may be partly done, and is not repeated. `cordon audit` shows what ran.',
  blocked: 0,
  conversationId: null,
};

/** The runs of all schedules. Every process on the store goes through these claims. */
export class Runs {
  readonly #store: Store;
  readonly #presence: Presence;

  constructor(store: Store, presence: Presence) {
    migrateSchedules(store);
    this.#store = store;
    this.#presence = presence;
  }

  /** The next time is set with the claim and from now: a crash repeats nothing, and downtime costs one run. */
  claimDue(): RunClaim | undefined {
    const { db } = this.#store;
    const now = this.#presence.now();
    const due = db.prepare<[number], ScheduleRow>(DUE);
    if (!due.get(now)) return undefined;
    return atomically(this.#store, () => {
      const row = due.get(now);
      if (!row) return undefined;
      const schedule = scheduleOf(row);
      const { id, timing, zone, nextAt, paused, repeat, started } = schedule;
      db.prepare('UPDATE schedules SET requested = 0 WHERE id = ?').run(id);
      if (!paused && nextAt !== null && nextAt <= now) {
        const next = repeat !== null && started + 1 >= repeat ? null : nextTime(timing, zone, now, nextAt);
        db.prepare('UPDATE schedules SET next_at = ?, started = started + 1 WHERE id = ?').run(next, id);
      }
      return this.#start(schedule);
    });
  }

  /** A run out of turn, which leaves the timing as it is. */
  claim(schedule: Schedule): RunClaim {
    this.closeAbandoned();
    return atomically(this.#store, () => {
      if (this.last(schedule.id)?.status !== 'running') return this.#start(schedule);
      throw new CordonError('CONFLICT', `"${schedule.name}" is running now. Wait for it to end.`);
    });
  }

  /** A sign of life, for processes that cannot see this one. */
  renew(runId: number): void {
    this.#store.db.prepare('UPDATE schedule_runs SET seen_at = ? WHERE id = ?').run(this.#presence.now(), runId);
  }

  finish(runId: number, ending: RunEnding): ScheduledRun {
    const { db } = this.#store;
    const isWorthTelling = Number(ending.answer.trim() !== SILENCE || ending.blocked > 0);
    return atomically(this.#store, () => {
      const run = db
        .prepare<object, ScheduledRun>(
          `UPDATE schedule_runs SET status = @status, answer = @answer, blocked = @blocked, ended_at = @now,
             conversation = @conversationId, undelivered = deliver IS NOT NULL AND @isWorthTelling
           WHERE id = @runId RETURNING ${RUN}`,
        )
        .get({ ...ending, runId, isWorthTelling, now: this.#presence.now() });
      if (!run) throw new CordonError('NOT_FOUND', 'The schedule was removed, so its result cannot be stored.');
      db.prepare(
        `DELETE FROM schedule_runs WHERE id IN (SELECT id FROM schedule_runs WHERE schedule = ?
           ORDER BY id DESC LIMIT -1 OFFSET ${KEPT_RUNS})`,
      ).run(run.scheduleId);
      dropOrphanedRuns(this.#store);
      return run;
    });
  }

  /** Ends the runs whose process is gone, and gives them. */
  closeAbandoned(): ScheduledRun[] {
    const running = this.#store.db.prepare<[], { id: number; owner: string; seen_at: number }>(
      "SELECT id, owner, seen_at FROM schedule_runs WHERE status = 'running'",
    );
    const abandoned = () => running.all().filter(({ owner, seen_at }) => this.#presence.isGone(owner, seen_at));
    if (abandoned().length === 0) return [];
    return atomically(this.#store, () => abandoned().map(({ id }) => this.finish(id, ABANDONED)));
  }

  /** The newest first. */
  of(scheduleId: string, limit: number): ScheduledRun[] {
    return this.#store.db
      .prepare<[string, number], ScheduledRun>(
        `SELECT ${RUN} FROM schedule_runs WHERE schedule = ? ORDER BY id DESC LIMIT ?`,
      )
      .all(scheduleId, limit);
  }

  last(scheduleId: string): ScheduledRun | undefined {
    return this.of(scheduleId, 1)[0];
  }

  /** Erases the answers that hold one of these texts, or came from one of these conversations. */
  eraseAnswers(texts: readonly string[], conversations: readonly string[]): void {
    const erase = this.#store.db.prepare(
      `UPDATE schedule_runs SET answer = ? WHERE conversation IN (SELECT value FROM json_each(?))
         OR EXISTS (SELECT 1 FROM json_each(?) WHERE instr(answer, value))`,
    );
    atomically(this.#store, () => erase.run(ERASED, JSON.stringify(conversations), JSON.stringify(texts)));
  }

  /** Gives `take` each result that waits for the platform, in the transaction that marks it as delivered. */
  handOver(platform: string, take: (run: ScheduledRun) => void): void {
    const { db } = this.#store;
    const waiting = db.prepare<[string], ScheduledRun>(
      `SELECT ${RUN} FROM schedule_runs WHERE undelivered = 1 AND instr(deliver || ':', ? || ':') = 1 ORDER BY id`,
    );
    if (!waiting.get(platform)) return;
    atomically(this.#store, () => {
      for (const run of waiting.all(platform)) {
        take(run);
        db.prepare('UPDATE schedule_runs SET undelivered = 0 WHERE id = ?').run(run.id);
      }
      dropOrphanedRuns(this.#store);
    });
  }

  #start(schedule: Schedule): RunClaim {
    const { id, name, deliver } = schedule;
    const { lastInsertRowid } = this.#store.db
      .prepare(
        `INSERT INTO schedule_runs (schedule, name, deliver, status, owner, seen_at, started_at)
         VALUES (@id, @name, @deliver, 'running', @owner, @now, @now)`,
      )
      .run({ id, name, deliver, owner: this.#presence.owner, now: this.#presence.now() });
    return { runId: Number(lastInsertRowid), schedule };
  }
}
