import { existsSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { CordonError, codeOf, orUndefined } from '../base/errors.ts';
import { expandPath } from './home.ts';

/** With links followed, or as it is when it does not exist. */
export function realPathOf(path: string): string {
  return orUndefined(() => realpathSync.native(path)) ?? path;
}

function realFolder(path: string, role: string): string {
  try {
    if (statSync(path).isDirectory()) return realpathSync.native(path);
  } catch (cause) {
    const missing = path.includes('\ufffd') ? 'has a name that is not UTF-8' : 'does not exist';
    const why = codeOf(cause) === 'ENOENT' ? missing : `cannot be opened (${codeOf(cause)})`;
    throw new CordonError('CONFIG', `The ${role} ${path} ${why}. Name a folder that you can use.`, { cause });
  }
  throw new CordonError('CONFIG', `The ${role} ${path} is a file. Name a folder.`);
}

/** A linked worktree or a submodule has a `.git` file. A `.git` folder with no HEAD is not a repository to git. */
function isGitTop(folder: string): boolean {
  const git = join(folder, '.git');
  return existsSync(git) && (statSync(git).isFile() || existsSync(join(git, 'HEAD')));
}

function gitTopOf(folder: string): string | undefined {
  if (isGitTop(folder)) return folder;
  return dirname(folder) === folder ? undefined : gitTopOf(dirname(folder));
}

export function currentFolder(given?: string): string {
  try {
    return realFolder(resolve(given ?? '.'), 'current folder');
  } catch (cause) {
    if (cause instanceof CordonError) throw cause;
    throw new CordonError('CONFIG', 'The current folder no longer exists. Change to one that does.', { cause });
  }
}

/** The named folder, else the top of the git work tree that holds `here`, else `here`. */
export function findWorkspace(here: string, named: string | undefined, hostHome: string): string {
  return named ? realFolder(expandPath(named, here, hostHome), 'workspace') : (gitTopOf(here) ?? here);
}
