import {
  closeSync,
  constants,
  type Dirent,
  fstatSync,
  openSync,
  readdirSync,
  readSync,
  realpathSync,
  type Stats,
  statSync,
} from 'node:fs';
import type { Environment } from '../environment.ts';
import { INERT_GIT } from './git.ts';
import { indexMayName } from './git-index.ts';
import { type Child, type EntryKind, type Machine, READ_LIMIT_BYTES } from './machine.ts';
import { findProgram, toolsPath } from './programs.ts';
import { runProgram } from './spawn.ts';

const GIT_LIMIT_MS = 10_000;

function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const statOf = (path: string) => unlessUnreadable(() => statSync(path, { throwIfNoEntry: false }));

// File systems hand a freed inode number straight to the next file, so the number alone can miss a replacement.
const identityFrom = (stats: Stats) => `${stats.dev}:${stats.ino}:${stats.birthtimeMs}`;

export function hostIdentityOf(path: string): string | undefined {
  const stats = statOf(path);
  return stats && identityFrom(stats);
}

function kindOf(stats: Stats): EntryKind {
  if (stats.isFile()) return 'file';
  if (stats.isDirectory()) return 'folder';
  return stats.isSocket() ? 'socket' : 'other';
}

function childKindOf(child: Dirent): Child['kind'] {
  if (child.isFile()) return 'file';
  if (child.isDirectory()) return 'folder';
  return child.isSymbolicLink() ? 'link' : 'other';
}

function readStart(path: string): string | undefined {
  // Without O_NONBLOCK, a FIFO left in the file's place would hang the open.
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    if (!fstatSync(descriptor).isFile()) return undefined;
    const buffer = Buffer.allocUnsafe(READ_LIMIT_BYTES);
    let length = 0;
    for (let count = -1; count !== 0 && length < buffer.length; length += count) {
      count = readSync(descriptor, buffer, length, buffer.length - length, null);
    }
    return buffer.toString('utf8', 0, length);
  } finally {
    closeSync(descriptor);
  }
}

/** This machine. Its calls are synchronous inside: a trip to the thread pool costs several times one `stat`. */
export function hostMachine(env: Environment, workspace: string): Machine {
  return {
    async look(path) {
      const stats = statOf(path);
      const real = stats && unlessUnreadable(() => realpathSync.native(path));
      if (!stats || !real) return undefined;
      return { real, kind: kindOf(stats), owner: stats.uid, hardLinks: stats.nlink, identity: identityFrom(stats) };
    },
    async list(folder) {
      const children = unlessUnreadable(() => readdirSync(folder, { withFileTypes: true })) ?? [];
      return children.map((child) => ({ name: child.name, kind: childKindOf(child) }));
    },
    read: async (path) => unlessUnreadable(() => readStart(path)),
    mayTrack: indexMayName,
    async git(folder, args) {
      const git = findProgram('git', env, workspace);
      if (!git) return undefined;
      const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = env;
      const { code, stdout } = await runProgram(git, ['-C', folder, ...INERT_GIT.args, ...args], {
        env: { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, PATH: toolsPath(env, workspace), ...INERT_GIT.env },
        signal: AbortSignal.timeout(GIT_LIMIT_MS),
      });
      return code === 0 ? stdout.toString() : undefined;
    },
  };
}
