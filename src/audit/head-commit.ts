// Reads the checked-out commit from git's own files, since starting git for each entry would cost more than many
// commands do. A sandboxed command may have written those files, so only a well-formed id is ever returned.
import { closeSync, constants, existsSync, fstatSync, openSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

const MAX_BYTES = 32 << 20;
/** Git's own limit on a chain of symbolic refs. */
const MAX_DEPTH = 5;

/** Empty for anything but a readable file. Opening a FIFO must not wait. */
function textOf(path: string): string {
  let file: number | undefined;
  try {
    if (!existsSync(path)) return '';
    file = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(file);
    return stats.isFile() && stats.size <= MAX_BYTES ? readFileSync(file, 'utf8').trim() : '';
  } catch {
    return '';
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

function gitFolderOf(folder: string): string | undefined {
  const git = join(folder, '.git');
  if (existsSync(join(git, 'HEAD'))) return git;
  const linked = /^gitdir: (.+)/.exec(textOf(git))?.[1];
  if (linked) return resolve(folder, linked);
  return dirname(folder) === folder ? undefined : gitFolderOf(dirname(folder));
}

function packedRef(common: string, name: string): string {
  const refs = `${textOf(join(common, 'packed-refs'))}\n`;
  const end = refs.indexOf(` ${name}\n`);
  return end < 0 ? '' : refs.slice(refs.lastIndexOf('\n', end) + 1, end);
}

/** Undefined outside a repository, before its first commit, and where refs are kept in a reftable. */
export function headCommitOf(workspace: string): string | undefined {
  const git = gitFolderOf(workspace);
  if (!git) return undefined;
  const common = resolve(git, textOf(join(git, 'commondir')));
  let value = textOf(join(git, 'HEAD'));
  for (let depth = 0; depth < MAX_DEPTH && value.startsWith('ref: refs/') && !value.includes('..'); depth++) {
    const name = value.slice('ref: '.length);
    value = textOf(join(common, name)) || packedRef(common, name);
  }
  return /^([\da-f]{40}|[\da-f]{64})$/.test(value) ? value : undefined;
}
