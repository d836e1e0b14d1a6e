// The rule that loses nothing: Cordon removes or replaces a user's file only once its bytes are safe in a place that it
// can name. Whatever is about to do either calls `KeptFiles.keep` first, and does not go on if that throws.
//
// The place is a folder of plain copies in Cordon's home, so `cp` gets a file back, with no git and no Cordon. A copy is
// taken whatever the file's size and whether or not it is ignored, since those are the files that no checkpoint holds.
// It is never a hard link, which a write in place would change too. Copies are removed by age alone, never to make room.
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { CordonError, codeOf, messageOf } from '../base/errors.ts';
import { isWithin, temporaryName } from '../base/paths.ts';
import { look } from './host-files.ts';
import { someOf } from './names.ts';

export const KEPT_DAYS = 30;

export const keptFolder = (home: string): string => join(home, 'kept');

function removeExpired(folder: string): void {
  const oldest = Date.now() - KEPT_DAYS * 86_400_000;
  for (const name of fs.readdirSync(folder)) {
    try {
      if (fs.statSync(join(folder, name)).mtimeMs < oldest) fs.rmSync(join(folder, name), { recursive: true });
    } catch {
      // Another Cordon is removing it, or the next one will.
    }
  }
}

const isUnchanged = (before: fs.Stats, after: fs.Stats | undefined): boolean =>
  before.ino === after?.ino && before.size === after.size && before.ctimeMs === after.ctimeMs;

/** The files that one act, such as a bring-back or a copy, removes or replaces. Nothing is made until one is kept. */
export class KeptFiles {
  /** Holds each copy at its path from `root`. A file outside `root` is at its whole path. */
  readonly folder: string;
  /** Relative to `folder`. */
  readonly kept: string[] = [];
  readonly #root: string;

  /** `home` is Cordon's. */
  constructor({ home, root }: { home: string; root: string }) {
    const time = new Date().toISOString().replace(/:|\.\d+/g, '');
    this.folder = join(keptFolder(home), `${time}-${randomBytes(3).toString('hex')}`);
    this.#root = root;
  }

  /**
   * Copies the file or link at an absolute path on this machine, with its mode, and returns where the copy is.
   * Undefined where there is no file or link. If it throws, the path must be left as it is.
   */
  keep(path: string): string | undefined {
    try {
      const stats = look(path);
      if (!stats?.isFile() && !stats?.isSymbolicLink()) return undefined;
      const draft = this.#draft();
      try {
        if (stats.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(path, 'buffer'), draft);
        else fs.copyFileSync(path, draft, fs.constants.COPYFILE_FICLONE);
        if (!isUnchanged(stats, look(path))) throw new Error('something is writing to it');
        return this.#settle(draft, path, stats.isFile() ? stats.mode : undefined);
      } finally {
        fs.rmSync(draft, { force: true });
      }
    } catch (error) {
      throw this.#refusal(path, error);
    }
  }

  /** As `keep`, for a file on a target. `read` hands over its bytes and resolves to its mode, or undefined if it is not there. */
  async keepFrom(
    path: string,
    read: (onBytes: (bytes: Uint8Array) => void) => Promise<number | undefined>,
  ): Promise<string | undefined> {
    let draft: string | undefined;
    const append = (bytes: Uint8Array): string => {
      draft ??= this.#draft();
      fs.appendFileSync(draft, bytes);
      return draft;
    };
    try {
      let failure: unknown;
      const mode = await read((bytes) => {
        try {
          append(bytes);
        } catch (error) {
          failure ??= error;
        }
      });
      if (failure) throw failure;
      return mode === undefined ? undefined : this.#settle(append(new Uint8Array()), path, mode);
    } catch (error) {
      throw /^(CANCELLED|CLOSED|BACKEND_)/.test(codeOf(error) ?? '') ? error : this.#refusal(path, error);
    } finally {
      if (draft) fs.rmSync(draft, { force: true });
    }
  }

  /** As `keep`, for a link on a target that points to `link`. */
  keepLink(path: string, link: string): string {
    try {
      const draft = this.#draft();
      fs.symlinkSync(link, draft);
      return this.#settle(draft, path, undefined);
    } catch (error) {
      throw this.#refusal(path, error);
    }
  }

  /** For the user. Undefined if nothing was kept. */
  notice(): string | undefined {
    if (!this.kept.length) return undefined;
    return `What was in ${someOf(this.kept)} is kept for ${KEPT_DAYS} days in ${this.folder}.`;
  }

  #draft(): string {
    if (fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 })) removeExpired(dirname(this.folder));
    return join(this.folder, temporaryName());
  }

  /** A copy gets its name only once it is whole, and never takes the place of an earlier one. */
  #settle(draft: string, path: string, mode: number | undefined): string {
    if (mode !== undefined) fs.chmodSync(draft, mode & 0o777);
    const wanted = isWithin(this.#root, path) && path !== this.#root ? relative(this.#root, path) : relative('/', path);
    const parts = wanted.split('/');
    let copy = this.folder;
    for (const [index, part] of parts.entries()) {
      const isFree = (stats: fs.Stats | undefined) => !stats || (index < parts.length - 1 && stats.isDirectory());
      let name = part;
      for (let count = 2; !isFree(look(join(copy, name))); count += 1) name = `${part}.~${count}~`;
      copy = join(copy, name);
    }
    fs.mkdirSync(dirname(copy), { recursive: true });
    fs.renameSync(draft, copy);
    this.kept.push(relative(this.folder, copy));
    return copy;
  }

  #refusal(path: string, cause: unknown): CordonError {
    return new CordonError(
      cause instanceof CordonError ? cause.code : 'IO',
      `${path} was left as it is, since no copy of it could be kept in ${dirname(this.folder)}: ${messageOf(cause)}. ` +
        'Mend that, or move the file away yourself.',
    );
  }
}
