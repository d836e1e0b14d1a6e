import { randomBytes } from 'node:crypto';
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { CordonError, messageOf } from '../../base/errors.ts';
import { sha256 } from '../../base/sha256.ts';

export type SkillFile = { bytes: Buffer; executable: boolean };
/** By path within the skill. */
export type SkillFiles = ReadonlyMap<string, SkillFile>;

const MAX_FILES = 1000;
const MAX_BYTES = 32 * 1024 * 1024;
/** Never part of a skill. `.env` holds somebody's keys, and a skill's files are copied to the backend. */
export const IGNORED = new Set(['.git', '.env', '.DS_Store', '.venv', 'node_modules', '__pycache__']);

/** Where a path leads, unless that is nowhere, out of `bounds` (a real path) or into what is ignored. */
export function followLink(path: string, bounds: string | undefined): { real: string; stats: Stats } | undefined {
  if (!existsSync(path)) return undefined;
  const real = realpathSync(path);
  const steps = bounds === undefined ? [] : relative(bounds, real).split('/');
  return steps.some((step) => step === '..' || IGNORED.has(step)) ? undefined : { real, stats: statSync(real) };
}

/** Explains a failure of the file system. */
export function onDisk<Result>(what: string, work: () => Result): Result {
  try {
    return work();
  } catch (cause) {
    if (cause instanceof CordonError) throw cause;
    throw new CordonError('IO', `Cannot ${what}: ${messageOf(cause)}. Check its permissions and the free space.`, {
      cause,
    });
  }
}

export function checkSkillSize(name: string, files: number, bytes: number): void {
  if (files <= MAX_FILES && bytes <= MAX_BYTES) return;
  throw new CordonError(
    'TOO_LARGE',
    `${name} has over ${MAX_FILES} files or 32 MiB, too much for a skill. Move the data out of it.`,
  );
}

/** A link within `bounds` counts as what it leads to. Other links, and special files, are `skipped`. */
export function readFolder(folder: string, bounds = realpathSync(folder)): { files: SkillFiles; skipped: string[] } {
  const files = new Map<string, SkillFile>();
  const skipped: string[] = [];
  let [visited, size] = [0, 0];

  function visit(path: string, above: readonly string[]): void {
    const found = followLink(join(folder, path), bounds);
    if (found?.stats.isFile()) {
      size += found.stats.size;
      checkSkillSize(folder, files.size + 1, size);
      files.set(path, { bytes: readFileSync(found.real), executable: (found.stats.mode & 0o100) !== 0 });
    } else if (found?.stats.isDirectory() && !above.includes(found.real)) {
      // Links can make a few folders into very many.
      checkSkillSize(folder, ++visited, 0);
      for (const name of readdirSync(found.real).sort()) {
        if (!IGNORED.has(name)) visit(join(path, name), [...above, found.real]);
      }
    } else skipped.push(path);
  }

  onDisk(`read ${folder}`, () => visit('', []));
  return { files, skipped };
}

/** Each file's path, hash and execute bit, as JSON. The same files give the same text. */
export function listingOf(files: SkillFiles): string {
  const sorted = [...files].sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify(sorted.map(([path, { bytes, executable }]) => [path, sha256(bytes), executable]));
}

const scratchBeside = (path: string): string => join(dirname(path), `.cordon-${randomBytes(6).toString('hex')}`);

function writeNew(path: string, { bytes, executable }: SkillFile): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(path, bytes, { flag: 'wx', mode: executable ? 0o755 : 0o644 });
}

/** A new folder, which appears whole. */
export function writeFolder(folder: string, files: SkillFiles): void {
  const staged = scratchBeside(folder);
  try {
    for (const [path, file] of files) writeNew(join(staged, path), file);
    renameSync(staged, folder);
  } finally {
    rmSync(staged, { recursive: true, force: true });
  }
}

/** Changes only the files that differ, each atomically, and never through a link to a folder. */
export function updateFolder(folder: string, before: SkillFiles, after: SkillFiles): void {
  const paths = [...new Set([...before.keys(), ...after.keys()])].filter((path) => {
    const [old, wanted] = [before.get(path), after.get(path)];
    return !old || !wanted || old.executable !== wanted.executable || !old.bytes.equals(wanted.bytes);
  });
  for (const path of paths) {
    for (let above = dirname(path); above !== '.'; above = dirname(above)) {
      if (!lstatSync(join(folder, above), { throwIfNoEntry: false })?.isSymbolicLink()) continue;
      throw new CordonError('CONFLICT', `Nothing was changed: ${join(folder, above)} is a link. Make it a folder.`);
    }
  }
  // Removals first, since a file may be taking the place of a folder, or the other way round.
  for (const path of paths.filter((each) => !after.has(each))) removeWithEmptyFolders(folder, path);
  for (const [path, file] of [...after].filter(([each]) => paths.includes(each))) {
    const staged = scratchBeside(join(folder, path));
    try {
      writeNew(staged, file);
      renameSync(staged, join(folder, path));
    } finally {
      rmSync(staged, { force: true });
    }
  }
}

function removeWithEmptyFolders(folder: string, path: string): void {
  rmSync(join(folder, path));
  for (let above = dirname(path); above !== '.'; above = dirname(above)) {
    if (readdirSync(join(folder, above)).length > 0) return;
    rmdirSync(join(folder, above));
  }
}
