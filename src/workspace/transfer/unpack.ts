import { closeSync, copyFileSync, openSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import tar from 'tar-stream';
import { CordonError, messageOf } from '../../base/errors.ts';
import { kindOfMode, newDigest, versionOfLink } from '../host-files.ts';
import { isPlainPath } from '../names.ts';
import type { FileVersion } from '../types.ts';

/** Something that came from a target. A file's content waits at `staged`, a name that the target had no say in. */
export type ReceivedEntry = { path: string; version: FileVersion } & (
  | { kind: 'file'; staged: string; size: number; mode: number }
  | { kind: 'link'; link: string }
  | { kind: 'folder' }
);

export type UnpackOptions = {
  /** An empty folder of the caller's. */
  staging: string;
  /** By the name in the archive, the path that it stands for. Other entries are passed over. */
  wanted: ReadonlyMap<string, string>;
  maxBytes: number;
  /** Without it, versions say only the kind. */
  digests?: boolean;
  onBytes?: ((count: number) => void) | undefined;
  /** Hears of each as soon as it is whole. */
  onArrival?: ((arrival: ReceivedEntry) => void) | undefined;
};

export type Feed = (bytes: Buffer) => Promise<void>;

const SLICE_BYTES = 128 * 1024;
/** The parser holds long names and extended headers in memory, however long they claim to be. */
const MAX_BYTES_BETWEEN_ENTRIES = 1024 * 1024;
const MAX_LINK_BYTES = 4095;
const SPARE_DISK_BYTES = 256 * 1024 * 1024;
export const BLOCK_BYTES = 4096;

export function roomIn(folder: string): number {
  const { bavail, bsize } = statfsSync(folder);
  return Math.max(bavail * bsize - SPARE_DISK_BYTES, (bavail * bsize) / 2);
}

const broken = (why: string) => new CordonError('BACKEND_FAILED', `The target sent a broken archive: ${why}`);

class Stager {
  readonly arrivals = new Map<string, ReceivedEntry>();
  readonly #options: UnpackOptions;
  #left: number;
  readonly #limit: number;

  constructor(options: UnpackOptions) {
    this.#options = options;
    this.#limit = Math.min(options.maxBytes, roomIn(options.staging));
    this.#left = this.#limit;
  }

  async take(header: tar.Headers, content: Readable): Promise<void> {
    const { size = 0, type } = header;
    if (!Number.isSafeInteger(size) || size < 0) throw broken('an entry has no size.');
    // Entries that are passed over count too, or they could go on for ever.
    this.#spend(Math.max(size, BLOCK_BYTES));
    const path = this.#pathOf(header.name);
    const isNew = path !== undefined && !this.arrivals.has(path);
    if (isNew && (type === 'file' || type === 'contiguous-file')) return this.#takeFile(path, header, content);
    for await (const _ of content);
    const arrival = isNew && this.#withoutContent(path, header);
    if (arrival) this.#add(arrival);
  }

  #add(arrival: ReceivedEntry): void {
    this.arrivals.set(arrival.path, arrival);
    this.#options.onArrival?.(arrival);
  }

  #pathOf(name: string): string | undefined {
    const path = this.#options.wanted.get(name.replace(/^\.\//, '').replace(/\/$/, ''));
    return path !== undefined && isPlainPath(path) ? path : undefined;
  }

  #spend(bytes: number): void {
    this.#left -= bytes;
    if (this.#left >= 0) return;
    const why = this.#limit < this.#options.maxBytes ? 'that this disk has room for' : 'that may come at once';
    throw new CordonError(
      'TOO_LARGE',
      `The target sent more than the ${Math.floor(this.#limit / 2 ** 20)} MiB ${why}.`,
    );
  }

  #nextName(): string {
    return join(this.#options.staging, String(this.arrivals.size));
  }

  async #takeFile(path: string, header: tar.Headers, content: Readable): Promise<void> {
    const staged = this.#nextName();
    const mode = ((header.mode ?? 0) & 0o777) | 0o600;
    const digest = this.#options.digests ? newDigest() : undefined;
    const descriptor = openSync(staged, 'wx', mode);
    let size = 0;
    try {
      for await (const piece of content as AsyncIterable<Buffer>) {
        writeFileSync(descriptor, piece);
        digest?.update(piece);
        size += piece.length;
        this.#options.onBytes?.(piece.length);
      }
    } finally {
      closeSync(descriptor);
    }
    if (size !== header.size) throw broken(`${path} is cut short.`);
    const version: FileVersion = `${kindOfMode(mode)}:${digest?.digest('hex') ?? ''}`;
    this.#add({ path, version, kind: 'file', staged, size, mode });
  }

  #withoutContent(path: string, { type, linkname: link }: tar.Headers): ReceivedEntry | undefined {
    if (type === 'directory') return { path, version: 'folder:', kind: 'folder' };
    if (!link || link.includes('\0') || Buffer.byteLength(link) > MAX_LINK_BYTES) return undefined;
    if (type === 'symlink') return { path, version: versionOfLink(link), kind: 'link', link };
    // A hard link becomes a copy, and only of a file that came in this archive.
    const first = type === 'link' ? this.arrivals.get(this.#pathOf(link) ?? '') : undefined;
    if (first?.kind !== 'file') return undefined;
    this.#spend(first.size);
    const staged = this.#nextName();
    copyFileSync(first.staged, staged);
    return { ...first, path, staged };
  }
}

/**
 * Reads the archives that `produce` feeds it, one after another, and writes nowhere but in the staging folder.
 * On a failure, `arrivals` holds what came whole before it.
 */
export async function unpack(
  produce: (feed: Feed) => Promise<void>,
  options: UnpackOptions,
): Promise<{ arrivals: ReceivedEntry[]; failure: Error | undefined }> {
  const stager = new Stager(options);
  const parser = tar.extract();
  let failure: Error | undefined;
  let wake = (): void => {};
  let content: Readable | undefined;
  let taking = Promise.resolve();
  let allowance = MAX_BYTES_BETWEEN_ENTRIES;
  const fail = (error: unknown): void => {
    failure ??= error instanceof Error ? error : new Error(String(error));
    content?.emit('error', failure);
    wake();
  };
  const failToParse = (error: unknown): void => fail(broken(messageOf(error)));
  const step = (start: (done: () => void) => void): Promise<void> =>
    new Promise<void>((resolve) => {
      wake = resolve;
      failure ? resolve() : start(resolve);
    }).catch(failToParse);

  parser.on('error', failToParse);
  parser.on('entry', (header, stream, next) => {
    // A header whose size is no number leaves the parser's offset so, and its buffer growing.
    if (!Number.isSafeInteger(Reflect.get(stream, 'offset'))) fail(broken('a header has no size.'));
    if (failure) return;
    allowance = (header.type === 'directory' ? 0 : (header.size ?? 0)) + MAX_BYTES_BETWEEN_ENTRIES;
    content = stream.on('error', () => {});
    taking = stager
      .take(header, stream)
      .then(() => next(), fail)
      .catch(failToParse);
  });
  try {
    await produce(async (bytes) => {
      for (let start = 0; start < bytes.length && !failure; start += SLICE_BYTES) {
        const slice = bytes.subarray(start, start + SLICE_BYTES);
        allowance -= slice.length;
        if (allowance < 0) fail(broken('a header is too long.'));
        await step((done) => parser.write(slice, done));
      }
      if (failure) throw failure;
    });
    await step((done) => parser.end(done));
  } catch (error) {
    fail(error);
  }
  await taking;
  return { arrivals: [...stager.arrivals.values()], failure };
}
