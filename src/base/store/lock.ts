import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { CordonError, codeOf } from '../errors.ts';
import { connect } from './store.ts';

const PATIENCE_MS = 10 * 60_000;

/** One at a time, across processes. Node has no file locks, and the system frees SQLite's when their owner dies. */
export async function withLock<Result>(
  file: string,
  work: () => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const database = connect(file, 0);
  const tryLock = (): boolean => {
    try {
      database.exec('BEGIN IMMEDIATE');
      return true;
    } catch (error) {
      if (codeOf(error) === 'SQLITE_BUSY') return false;
      throw error;
    }
  };
  try {
    for (const deadline = Date.now() + PATIENCE_MS; !tryLock(); await setTimeout(25)) {
      if (signal?.aborted) throw new CordonError('CANCELLED', 'Cancelled.');
      if (Date.now() > deadline) throw new CordonError('CONFLICT', `Another Cordon has held ${file} for ten minutes.`);
    }
    return await work();
  } finally {
    database.close();
  }
}
