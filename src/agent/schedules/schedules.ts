import { randomBytes } from 'node:crypto';
import { CordonError } from '../../base/errors.ts';
import type { Store } from '../../base/store/store.ts';
import { atomically } from '../../base/store/transaction.ts';
import { dropOrphanedRuns, migrateSchedules, type ScheduleRow, scheduleOf } from './tables.ts';
import { nextTime } from './timing.ts';
import type { Schedule, SchedulePlan } from './types.ts';

export class Schedules {
  readonly #store: Store;
  readonly now: () => number;

  constructor(store: Store, now: () => number) {
    migrateSchedules(store);
    this.#store = store;
    this.now = now;
  }

  /** The oldest first. Those of every workspace, unless one is given. */
  list(workspace?: string): Schedule[] {
    const all = this.#store.db.prepare<[], ScheduleRow>('SELECT * FROM schedules ORDER BY rowid').all().map(scheduleOf);
    return all.filter((schedule) => schedule.workspace === (workspace ?? schedule.workspace));
  }

  /** By id, or by name in any case. */
  find(wanted: string, workspace?: string): Schedule {
    const all = this.list(workspace);
    const byId = all.filter(({ id }) => id === wanted);
    const found = byId.length > 0 ? byId : all.filter(({ name }) => name.toLowerCase() === wanted.toLowerCase());
    if (found[0] && found.length === 1) return found[0];
    if (found.length === 0) {
      throw new CordonError('NOT_FOUND', `There is no schedule "${wanted}". List them to see their ids and names.`);
    }
    const ids = found.map(({ id }) => id).join(', ');
    throw new CordonError('INVALID_ARGUMENT', `Several schedules are named "${wanted}". Give an id: ${ids}.`);
  }

  add(plan: SchedulePlan, { id = randomBytes(4).toString('hex'), paused = false } = {}): Schedule {
    return atomically(this.#store, () => {
      this.#store.db
        .prepare('INSERT INTO schedules (id, plan, paused, next_at) VALUES (?, ?, ?, ?)')
        .run(id, JSON.stringify(plan), Number(paused), this.#firstTime(plan));
      return this.find(id);
    });
  }

  /** A new timing or a new limit counts its runs from nought. */
  update(id: string, plan: SchedulePlan): Schedule {
    return atomically(this.#store, () => {
      const old = this.find(id);
      const isSame = JSON.stringify([old.timing, old.repeat]) === JSON.stringify([plan.timing, plan.repeat]);
      this.#store.db
        .prepare('UPDATE schedules SET plan = ?, next_at = ?, started = ? WHERE id = ?')
        .run(JSON.stringify(plan), isSame ? old.nextAt : this.#firstTime(plan), isSame ? old.started : 0, id);
      return this.find(id);
    });
  }

  pause(id: string): Schedule {
    return this.#change(id, 'paused = 1, requested = 0');
  }

  /** What it missed while paused is not caught up. */
  resume(id: string): Schedule {
    return atomically(this.#store, () => {
      const schedule = this.find(id);
      const { timing, zone, name, nextAt, paused } = schedule;
      const next = paused && nextAt !== null ? nextTime(timing, zone, this.now()) : nextAt;
      if (next === null) {
        throw new CordonError('CONFLICT', `"${name}" has no time left to run at. Run it by hand, or add it again.`);
      }
      this.#store.db.prepare('UPDATE schedules SET paused = 0, next_at = ? WHERE id = ?').run(next, id);
      return { ...schedule, paused: false, nextAt: next };
    });
  }

  /** Has a gateway run it once more, as soon as it can. */
  request(id: string): Schedule {
    return this.#change(id, 'requested = 1');
  }

  /** A run under way goes on, and a result that is yet to be delivered stays until it has been. */
  remove(id: string): void {
    const { db } = this.#store;
    atomically(this.#store, () => {
      db.prepare('DELETE FROM schedules WHERE id = ?').run(id);
      dropOrphanedRuns(this.#store);
    });
  }

  #change(id: string, assignments: string): Schedule {
    return atomically(this.#store, () => {
      this.#store.db.prepare(`UPDATE schedules SET ${assignments} WHERE id = ?`).run(id);
      return this.find(id);
    });
  }

  /** A single time may have passed while a person was deciding. It is then due at once. */
  #firstTime({ timing, zone }: SchedulePlan): number | null {
    return timing.kind === 'once' ? timing.at : nextTime(timing, zone, this.now());
  }
}
