import { appendFileSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { CordonError, codeOf } from '../../base/errors.ts';
import { CANCELLED, LOST } from '../../base/exit-codes.ts';
import { makePrivateFolder } from '../../base/host/folders.ts';
import { livenessOf, type ProcessId } from '../../base/host/liveness.ts';
import {
  type DetachedCommand,
  type DetachedCommands,
  type DetachedEnding,
  type DetachedHandle,
  LOG_FILE_BYTES,
  type LogPiece,
} from './records.ts';

const STOP_LIMIT_MS = 30_000;

/** Writes a log as runner.sh does: files named for their offset, of which the first and the last two are kept. */
export function logWriter(folder: string): (bytes: Uint8Array) => void {
  makePrivateFolder(folder);
  const later: number[] = [];
  let start = 0;
  let size = 0;
  let isFull = false;
  return (bytes) => {
    try {
      if (!isFull) appendFileSync(join(folder, `log.${start}`), bytes);
    } catch {
      // A full disk ends the log, not the command.
      isFull = true;
    }
    size += bytes.length;
    if (size < LOG_FILE_BYTES || isFull) return;
    start += size;
    size = 0;
    if (later.push(start) > 2) rmSync(join(folder, `log.${later.shift()}`), { force: true });
  };
}

function readLog(folder: string, offset: number): Omit<LogPiece, 'ending'> {
  try {
    const starts = readdirSync(folder).map((name) => Number(name.slice('log.'.length)));
    const file = (start: number): string => join(folder, `log.${start}`);
    const start = starts.sort((a, b) => a - b).find((each) => each >= 0 && each + statSync(file(each)).size > offset);
    if (start !== undefined) {
      const from = Math.max(start, offset);
      return { from, bytes: readFileSync(file(start)).subarray(from - start) };
    }
  } catch (error) {
    // The file has just been dropped, or the session stopped.
    if (codeOf(error) !== 'ENOENT') throw error;
  }
  return { from: offset, bytes: Buffer.alloc(0) };
}

/** A command in a sandbox that cannot outlive its owner. The owner process holds it open and writes the log. */
export class HostDetached implements DetachedHandle {
  readonly #job: DetachedCommand;
  readonly #owner: ProcessId;
  readonly #logFolder: string;
  readonly #jobs: DetachedCommands;

  constructor(job: DetachedCommand & { holder: ProcessId }, logFolder: string, jobs: DetachedCommands) {
    this.#job = job;
    this.#owner = job.holder;
    this.#logFolder = logFolder;
    this.#jobs = jobs;
  }

  async ending(): Promise<DetachedEnding | undefined> {
    // In this order: an owner process that has gone has recorded all that it will.
    const isGone = livenessOf(this.#owner) === 'dead';
    const job = this.#jobs.list().find(({ id }) => id === this.#job.id);
    // Only `cordon stop` forgets a command.
    if (!job) return this.#job.ending ?? CANCELLED;
    return job.ending ?? (isGone ? LOST : undefined);
  }

  async read(offset: number): Promise<LogPiece> {
    return { ending: await this.ending(), ...readLog(this.#logFolder, offset) };
  }

  async kill(): Promise<void> {
    const { host } = this.#owner;
    if (livenessOf(this.#owner) === 'unseen' && !(await this.ending())) {
      throw new CordonError(
        'CONFLICT',
        `The detached command ${this.#job.id} runs on ${host}, or in a container there. Stop it there.`,
      );
    }
    if (!(await this.ending())) this.#signal('SIGTERM');
    const deadline = Date.now() + STOP_LIMIT_MS;
    while (livenessOf(this.#owner) === 'alive') {
      if (Date.now() > deadline) this.#signal('SIGKILL');
      await delay(20);
    }
  }

  async remove(): Promise<void> {
    rmSync(this.#logFolder, { recursive: true, force: true });
  }

  #signal(name: NodeJS.Signals): void {
    try {
      process.kill(this.#owner.pid, name);
    } catch (error) {
      if (codeOf(error) !== 'ESRCH') throw error;
    }
  }
}
