import { PassThrough, Readable, Writable } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from '../../../src/base/errors.ts';
import type { Channel } from '../../contract.ts';

/** Neither SDK can slow its stream down. Past this much unread output we hang up, and come back for the rest. */
const MOST_UNREAD = 64 * 1024 * 1024;
/** The provider keeps a process's whole log, and sends all of it again after a cut. */
const WORN_AT = 256 * 1024 * 1024;
const FRUITLESS_READS = 6;
const LAST_READ_MS = 5000;

/** A process at a provider: each write is a request, and its stdout is a log that is read from the beginning. */
export type LoggedProcess = {
  write(text: string, signal: AbortSignal): Promise<void>;
  /** Settles when the process ends, the stream is cut, or `onText` returns false. */
  read(onText: (text: string) => boolean, signal: AbortSignal): Promise<void>;
  /** What has become of the process, or undefined while it runs. */
  fate(signal: AbortSignal): Promise<string | undefined>;
  /** Never rejects. */
  end(): void;
};

/** A text channel that gives each piece of the log once and in order, however often the stream is cut. */
export class LogChannel implements Channel {
  readonly stdin: Writable;
  readonly stdout = new Readable({ read: () => this.#onWanted() });
  readonly stderr = new PassThrough().end();
  readonly closed: Promise<string | undefined>;
  readonly #process: LoggedProcess;
  readonly #ending = new AbortController();
  #delivered = 0;
  #onWanted = (): void => {};
  #onClosed = (_cause: string | undefined): void => {};

  constructor(process: LoggedProcess) {
    this.#process = process;
    this.closed = new Promise((resolve) => (this.#onClosed = resolve));
    this.stdin = new Writable({
      write: (bytes: Buffer, _encoding, done) => void this.#send(bytes.toString()).then(() => done()),
    });
    void this.#follow()
      .catch(messageOf)
      .then((cause) => this.#close(cause));
  }

  /** Its log has grown so long that a new shell should take over. */
  get worn(): boolean {
    return this.#delivered > WORN_AT;
  }

  destroy(): void {
    this.#close(undefined);
  }

  async #send(text: string): Promise<void> {
    const { signal } = this.#ending;
    if (signal.aborted) return;
    await this.#process.write(text, signal).catch(async (error: unknown) => {
      const fate = await this.#process.fate(signal).catch(() => undefined);
      if (fate !== undefined) await this.#readRest();
      this.#close(fate ?? messageOf(error));
    });
  }

  async #follow(): Promise<string | undefined> {
    const { signal } = this.#ending;
    for (let fruitless = 0; ; ) {
      const before = this.#delivered;
      const trouble = await this.#readOnce().then(() => 'it was cut', messageOf);
      if (signal.aborted) return undefined;
      if (this.stdout.readableLength >= MOST_UNREAD) {
        await new Promise<void>((resolve) => (this.#onWanted = resolve));
        continue;
      }
      const fate = await this.#process.fate(signal);
      if (fate !== undefined) {
        await this.#readRest();
        return fate;
      }
      fruitless = this.#delivered > before ? 0 : fruitless + 1;
      if (fruitless === FRUITLESS_READS) return `its output could not be read again (${trouble})`;
      await delay(100 * 2 ** fruitless, undefined, { signal });
    }
  }

  /** A process that ended while Cordon was suspended may have a command's ending in the part of its log not yet read. */
  async #readRest(): Promise<void> {
    const { signal } = this.#ending;
    if (!signal.aborted)
      await Promise.race([this.#readOnce(), delay(LAST_READ_MS, undefined, { signal })]).catch(() => {});
  }

  #readOnce(): Promise<void> {
    const { signal } = this.#ending;
    let position = 0;
    return this.#process.read((text) => {
      if (signal.aborted) return false;
      const fresh = text.slice(Math.max(this.#delivered - position, 0));
      position += text.length;
      this.#delivered += fresh.length;
      if (fresh) this.stdout.push(fresh);
      return this.stdout.readableLength < MOST_UNREAD;
    }, signal);
  }

  #close(cause: string | undefined): void {
    if (this.#ending.signal.aborted) return;
    this.#ending.abort();
    this.#process.end();
    this.stdout.push(null);
    this.#onClosed(cause?.replace(/\.$/, ''));
  }
}
