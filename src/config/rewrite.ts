import { randomBytes } from 'node:crypto';
import { access, constants, mkdir, open, readdir, readlink, rename, rm, rmdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CordonError, codeOf, messageOf } from '../base/errors.ts';
import { type ConfigText, encodeText, MAX_FILE_BYTES, readOrEmpty } from './text-file.ts';
import { realPathOf } from './workspace.ts';

const STALE_MS = 60_000;
const MAX_LINKS = 40;

/** The file that the path's links lead to, even when it does not exist yet. */
async function finalPath(path: string, links = 0): Promise<string> {
  const target = await readlink(path).catch(() => undefined);
  if (target === undefined || links > MAX_LINKS) return path;
  return finalPath(resolve(realPathOf(dirname(path)), target), links + 1);
}

async function isAbandoned(draft: string): Promise<boolean> {
  try {
    process.kill(Number.parseInt(basename(draft), 10), 0);
  } catch (error) {
    if (codeOf(error) !== 'EPERM') return true;
  }
  const stats = await stat(draft).catch(() => undefined);
  return stats !== undefined && Math.abs(Date.now() - stats.mtimeMs) > STALE_MS;
}

/**
 * The lock is a folder that holds one file, its owner's draft, and is taken by a rename, which succeeds only onto
 * nothing or an empty folder. It is broken by removing that draft by its unique name, so two processes that find the
 * same dead owner cannot break each other's lock, and an owner that was only slow has no draft left to commit.
 * `withLock` would not do: it leaves its file behind, and this one is in the user's project or dotfiles.
 */
async function withDraft(target: string, use: (draft: string) => Promise<void>): Promise<void> {
  const lock = join(dirname(target), `.${basename(target)}.lock`);
  const name = `${process.pid}-${randomBytes(6).toString('hex')}`;
  const staged = `${lock}.${name}`;
  try {
    for (;;) {
      await mkdir(staged, { mode: 0o700 });
      await (await open(join(staged, name), 'wx', 0o600)).close();
      try {
        await rename(staged, lock);
        break;
      } catch (error) {
        if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EEXIST') throw error;
      }
      await rm(staged, { recursive: true });
      for (const owner of await readdir(lock).catch(() => [])) {
        if (await isAbandoned(join(lock, owner))) await rm(join(lock, owner), { force: true, recursive: true });
      }
      await sleep(5 + Math.random() * 20);
    }
    await use(join(lock, name));
  } finally {
    await rm(staged, { recursive: true, force: true }).catch(() => undefined);
    await rm(join(lock, name), { force: true }).catch(() => undefined);
    // It fails, as it should, when the next owner has already moved in.
    await rmdir(lock).catch(() => undefined);
  }
}

async function commit(draft: string, target: string, bytes: Buffer): Promise<void> {
  const before = await stat(target).catch(() => undefined);
  // A rename would replace a read-only file as readily as any other.
  if (before) await access(target, constants.W_OK);
  const handle = await open(draft, 'r+');
  try {
    await handle.writeFile(bytes);
    if (before) {
      await handle.chown(before.uid, before.gid).catch(() => undefined);
      await handle.chmod(before.mode);
    }
    await handle.sync();
  } finally {
    await handle.close();
  }
  await rename(draft, target);
}

/**
 * Replaces a text file with what `change` makes of it, atomically and one process at a time. It follows links, and
 * keeps the mode, owner, encoding and line ends. A missing file is an empty one, and is created private.
 */
export async function rewriteFile(path: string, change: (file: ConfigText) => string | Promise<string>): Promise<void> {
  try {
    const target = await finalPath(path);
    await mkdir(dirname(target), { recursive: true, mode: 0o700 });
    await withDraft(target, async (draft) => {
      const file = readOrEmpty(path);
      const text = await change(file);
      if (text === file.text) return;
      const bytes = encodeText(text, file);
      if (bytes.length > MAX_FILE_BYTES) throw new CordonError('CONFIG', `${path} would pass the limit of 1 MiB.`);
      await commit(draft, target, bytes);
    });
  } catch (cause) {
    if (cause instanceof CordonError) throw cause;
    const denied = ['EACCES', 'EPERM', 'EROFS'].includes(codeOf(cause) ?? '');
    const why = denied ? 'it or its folder is read-only' : messageOf(cause);
    throw new CordonError(denied ? 'PERMISSION' : 'IO', `Cannot write ${path}: ${why}. It is unchanged.`, { cause });
  }
}
