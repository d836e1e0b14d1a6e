// What is on disk, read with none of Cordon's code. A version of a file is known by the name that git gives its bytes.
import { createHash } from 'node:crypto';
import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { basename, join } from 'node:path';

export type Entry = { version: string; mode: number | 'link'; size: number; rules?: string[] };
export type Tree = Map<string, Entry>;

/** Just over the least that `checkpoints.max_file_size` can be. */
export const LARGE_BYTES = 2 ** 20 + 1;
/** Stands for all of a nested repository's `.git`. */
export const REPOSITORY = '.git/description';

const nameOf = (bytes: Buffer) => createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex');
const largeNames = new Map<string, string>();

function entryAt(path: string): Entry {
  const stats = lstatSync(path);
  const { size } = stats;
  if (stats.isSymbolicLink()) return { version: nameOf(readlinkSync(path, 'buffer')), mode: 'link', size };
  const mode = stats.mode & 0o777;
  if (size >= LARGE_BYTES) {
    const stamp = `${path} ${stats.ino} ${size} ${stats.ctimeMs}`;
    if (!largeNames.has(stamp)) largeNames.set(stamp, nameOf(readFileSync(path)));
    return { version: largeNames.get(stamp), mode, size };
  }
  const bytes = readFileSync(path);
  return {
    version: nameOf(bytes),
    mode,
    size,
    ...(basename(path) === '.gitignore' && { rules: `${bytes}`.split('\n') }),
  };
}

/** The files and links at or under `root`. Cordon's temporary files do not count as a place to keep anything. */
export function scan(root: string): Tree {
  const tree: Tree = new Map();
  function visit(path: string): void {
    const stats = lstatSync(join(root, path), { throwIfNoEntry: false });
    if (!stats) return;
    if (!stats.isDirectory()) return void tree.set(path, entryAt(join(root, path)));
    for (const name of readdirSync(join(root, path))) {
      if (name === '.git' && path) visit(join(path, REPOSITORY));
      else if (name !== '.git' && !/^\.cordon-.*\.tmp$/.test(name)) visit(join(path, name));
    }
  }
  visit('');
  return tree;
}

export const versionsIn = (tree: Tree): string[] => [...tree.values()].map(({ version }) => version);

export const isSame = (a?: Entry, b?: Entry): boolean => a?.version === b?.version && a?.mode === b?.mode;

/** One is the other, or a folder that holds it. */
export const overlap = (a: string, b: string): boolean => `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);

/** The ignore rules that histories use, and what each means. */
export const RULES: Record<string, RegExp> = { '*.log': /\.log(\/|$)/, 'data/': /(^|\/)data\//, '/lib': /^lib(\/|$)/ };

export const isIgnored = (path: string, tree: Tree): boolean =>
  (tree.get('.gitignore')?.rules ?? []).some((rule) => RULES[rule]?.test(path));

/** Whether docs/reference/undo.md lets a checkpoint of `tree` leave out what is, or would be, at `path`. */
export const mayBeLeftOut = (path: string, tree: Tree): boolean =>
  isIgnored(path, tree) || path.endsWith(REPOSITORY) || tree.get(path)?.size >= LARGE_BYTES;
