// One sandbox of the stand-in, with Modal's ways of ending: its main process exits, it idles, or its time is up.
import { randomBytes } from 'node:crypto';
import { TestMachine } from '../shared/cloud/machine.ts';
import { Exec } from './router.ts';

export const RESULT = { success: 1, failure: 2, terminated: 3, timeout: 4 };
const EXIT_SNAPSHOT_SECONDS = 30 * 86_400;

/** The SDK tells the older kind of sandbox by an id of 22 characters. */
export const newId = (prefix, length = 22) => `${prefix}-${randomBytes(16).toString('hex').slice(0, length)}`;
export const objectOf = (pairs) => Object.fromEntries(pairs.map(({ key, value }) => [key, value]));

export class Sandbox {
  task = newId('ta');
  execs = new Map();
  snapshots = new Map();
  /** Set once it has ended. */
  result = undefined;
  /** The id of an image, or undefined if taking it failed. */
  exitSnapshot = undefined;
  machine = new TestMachine();
  #cloud;
  #gone = new AbortController();
  #ending;
  #timers = {};

  constructor(cloud, { app, definition, tags }, version) {
    this.#cloud = cloud;
    this.id = newId('sb', version === 1 ? 22 : 26);
    this.createdAt = (performance.timeOrigin + performance.now()) / 1000;
    this.takesExitSnapshot = objectOf(definition.experimental).enable_exit_snapshot === 'true';
    Object.assign(this, { app, definition, version, tags: objectOf(tags), gone: this.#gone.signal });
    this.ended = new Promise((resolve) => (this.#ending = { resolve }));
    this.booted = this.#boot();
  }

  async #boot() {
    const { image, command, lifetime } = this.definition;
    await this.machine.start(this.#cloud.images.get(image).disk);
    if (command.length > 0) this.machine.spawn(command).on('exit', () => this.end(RESULT.success));
    this.#timers.lifetime = setTimeout(() => this.end(RESULT.timeout), lifetime * 1000);
    this.#watchIdle();
  }

  /** The same id starts nothing the second time. */
  exec(request) {
    if (this.execs.has(request.exec)) return;
    const exec = new Exec(this.machine, request);
    this.execs.set(request.exec, exec);
    this.#watchIdle();
    exec.exited.then(() => this.#watchIdle());
  }

  #watchIdle() {
    clearTimeout(this.#timers.idle);
    const isBusy = [...this.execs.values()].some(({ code }) => code === undefined);
    if (isBusy || this.gone.aborted || !this.definition.idle) return;
    this.#timers.idle = setTimeout(() => this.end(RESULT.timeout), this.definition.idle * 1000);
  }

  async snapshot(seconds) {
    const id = newId('im');
    this.#cloud.images.set(id, { disk: await this.machine.snapshot(), seconds });
    return id;
  }

  end(status = RESULT.terminated) {
    if (!this.gone.aborted) {
      this.#gone.abort();
      this.#ending.resolve(this.#end(status));
    }
    return this.ended;
  }

  async #end(status) {
    await this.booted;
    for (const timer of Object.values(this.#timers)) clearTimeout(timer);
    await this.machine.stop();
    if (this.takesExitSnapshot && !this.#cloud.exitSnapshotsFail) {
      this.exitSnapshot = await this.snapshot(EXIT_SNAPSHOT_SECONDS);
    }
    await this.machine.remove();
    for (const exec of this.execs.values()) for (const output of exec.outputs) output.discard();
    this.result = { status };
  }
}
