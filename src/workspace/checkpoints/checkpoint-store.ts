// Captures the workspace as a git tree in Cordon's own store, within the size limits. It works through shell scripts,
// so the same code serves this machine and a target.
import { CordonError } from '../../base/errors.ts';
import { fieldsOf, INERT_GIT, RAW_ATTRIBUTES } from '../../base/host/git.ts';
import type { Ran } from '../../base/host/spawn.ts';
import { isTemporary } from '../../base/paths.ts';
import { sha256 } from '../../base/sha256.ts';
import { quote } from '../../base/text/quote.ts';
import type { Settings } from '../../config/settings.ts';
import { compact } from '../../shell/script-text.ts';
import type { ScriptOptions } from '../../shell/shell.ts';
import { isPlainPath, parentsOf, touchesGit } from '../names.ts';
import { namesFor } from '../transfer/target.ts';
import checkpointScript from './checkpoints.sh';

/** A workspace and its checkpoints' git folder, on the host or on a target. */
export type StoreOptions = {
  root: string;
  store: string;
  run(script: string, options: Pick<ScriptOptions, 'onStdout'> & { stdin?: Uint8Array }): Promise<Ran>;
  /** Takes a relative path. */
  isProtected(path: string): boolean;
  limits: Settings['checkpoints'];
  onProgress?: ((text: string) => void) | undefined;
};

/** The `.git` of a nested repository: a folder, stored as a tree, or the text of a file that points to one. */
export type Repository = { folder: string; tree?: string; text?: string };

/** By path, the modes that differ from what the umask gives. They include the bits for the type. */
export type Modes = { umask: number; unusual: [string, number][] };

/** Why a file that is not ignored is left out of a checkpoint. */
export type SkipReason = 'protected' | 'unreadable' | 'too-large' | 'no-room';

/** The workspace now, as a git tree, and what is not in it. */
export type CapturedTree = {
  tree: string;
  skipped: Map<string, SkipReason>;
  /** A folder ends in `/`. */
  ignored: string[];
  modes: Modes;
  /** The folders that are repositories of their own. */
  nested: string[];
};

export type CaptureOptions = {
  /** Taken even if they are ignored or large. */
  forced?: string[];
  /** For a comparison: a file that the last capture had is never dropped for want of room. */
  keepsKnown?: boolean;
};

/** Of the limit on the total, what one checkpoint's files and its nested repositories may each take. */
const FILES_SHARE = 1 / 2;
const REPOSITORIES_SHARE = 1 / 4;
const MAX_REPOSITORIES = 100;
const MAX_NESTING = 8;
const NO_GIT = 69;
/** From this many files on, they are stored as one pack and not as a file each. */
const MANY_FILES = 200;
/** Git compares each file with all that it has put in the pack so far. */
const FILES_PER_PACK = 5000;
/** So that there is progress to show. */
const BYTES_PER_PACK = 32 * 2 ** 20;
const MEASURED = /^\/\/([48a][0-9a-f]{3}) (\d+) (?:\.\/)?((?:[^/]|\/(?!\/))+)\/\/$/gm;

const FUNCTIONS = compact(checkpointScript);
const INERT = [
  `set -f; inert=${quote(INERT_GIT.args.join(' '))}`,
  ...Object.entries(INERT_GIT.env).map(([name, value]) => `export ${name}=${value}`),
].join('\n');

export const listOf = (paths: string[]): Buffer => Buffer.from(paths.map((path) => `${path}\0`).join(''));

const measured = (output: string) =>
  [...output.matchAll(MEASURED)].map(([, mode = '', size, path = '']) => ({
    path,
    mode: Number.parseInt(mode, 16),
    size: Number(size),
  }));

const isStorable = (path: string): boolean => isPlainPath(path) && !touchesGit(path) && !isTemporary(path);

const sum = (sizes: number[]): number => sizes.reduce((total, size) => total + size, 0);

/** Git also lists a folder that merely holds nothing but ignored files, and then those files. A new file there is covered. */
export function withoutParents(listed: string[]): string[] {
  const parents = new Set(listed.flatMap((path) => parentsOf(path.replace(/\/$/, ''))).map((folder) => `${folder}/`));
  return listed.filter((path) => !parents.has(path));
}

/** It goes into scripts, and may have come from a target. */
export function objectName(output: string): string {
  if (/^[0-9a-f]{40}\n$/.test(output)) return output.trim();
  throw new CordonError('BACKEND_FAILED', 'git did not name the tree that it wrote.');
}

export class CheckpointStore {
  readonly options: StoreOptions;

  constructor(options: StoreOptions) {
    this.options = options;
  }

  async run(script: string, options: Parameters<StoreOptions['run']>[1] = {}): Promise<string> {
    const { root, store, run } = this.options;
    const { code, stdout, stderr } = await run(
      `root=${quote(root)} store=${quote(store)}\n${INERT}\n${FUNCTIONS}\n${script}`,
      options,
    );
    if (code === 0) return stdout.toString();
    if (code === NO_GIT)
      throw new CordonError('UNSUPPORTED', `Checkpoints need git where ${root} is. Install it there.`);
    throw new CordonError('IO', `The checkpoints of ${root} failed: ${stderr || `git ended with ${code}`}`);
  }

  async capture({ forced = [], keepsKnown = false }: CaptureOptions = {}): Promise<CapturedTree> {
    const { stale, untracked, tracked, ignored, nested, usedBytes, version } = await this.#scan();
    const named = [...tracked, ...forced].filter(isStorable);
    const present = new Set(await this.inTheWayOf(named));
    const added = [...untracked.filter(isStorable), ...named.filter((path) => present.has(path))];
    const candidates = [...new Set([...stale, ...added])];
    const { unreadable, sizes } = await this.#measure(candidates);
    const sizeOf = (path: string): number => sizes.get(path) ?? 0;
    const isForced = new Set(forced);
    const isLarge = (path: string) => sizeOf(path) > this.options.limits.maxFileBytes && !isForced.has(path);
    const skipped = new Map<string, SkipReason>();
    for (const path of candidates.filter(isLarge)) skipped.set(path, 'too-large');
    for (const path of unreadable) skipped.set(path, 'unreadable');
    for (const path of await this.#secretAmong(added)) skipped.set(path, 'protected');
    const wanted = candidates.filter((path) => !skipped.has(path));
    const exempt = new Set([...forced, ...(keepsKnown ? stale : [])]);
    for (const path of await this.#withoutRoom(wanted, { sizeOf, exempt, usedBytes })) skipped.set(path, 'no-room');

    await this.forget(stale.filter((path) => skipped.has(path)));
    await this.#add(
      wanted.filter((path) => !skipped.has(path)),
      sizeOf,
      version,
    );
    const about = `tree=$(ours write-tree) || exit; printf '%s\\n\\0%s\\0' "$tree" "$(umask)"; unusual_modes "$tree"; printf '\\0'; nested "$tree"`;
    const [tree = '', umask = '', unusual = '', ...inTree] = (await this.run(about)).split('\0');
    return {
      tree: objectName(tree),
      skipped,
      ignored: withoutParents(ignored),
      modes: { umask: Number.parseInt(umask, 8), unusual: measured(unusual).map(({ path, mode }) => [path, mode]) },
      nested: [...new Set([...inTree, ...nested])].filter(isStorable).sort(),
    };
  }

  /** Stores the `.git` of these folders, as far as there is room. */
  async repositories(folders: string[]): Promise<Repository[]> {
    const stored: Repository[] = [];
    let roomKib = Math.floor((this.options.limits.maxBytes * REPOSITORIES_SHARE) / 1024);
    for (const folder of folders.slice(0, MAX_REPOSITORIES)) {
      this.options.onProgress?.(`Taking a checkpoint: ${folder}/.git`);
      const output = await this.run(
        `store_repository ${quote(folder)} ${sha256(folder).slice(0, 16)} ${roomKib} || true`,
      );
      const [, kib, tree] = /^tree (\d+) ([0-9a-f]{40})\n$/.exec(output) ?? [];
      if (output.startsWith('file ')) stored.push({ folder, text: output.slice('file '.length) });
      else if (tree) stored.push({ folder, tree });
      roomKib -= Number(kib ?? 0);
    }
    return stored;
  }

  /** Takes paths out of the index, so that the ignore rules decide on them again. */
  async forget(paths: string[]): Promise<void> {
    if (paths.length) await this.run('ours update-index -z --force-remove --stdin', { stdin: listOf(paths) });
  }

  /** In bytes, by path. */
  async sizesOf(paths: string[]): Promise<Map<string, number>> {
    return (await this.#measure(paths)).sizes;
  }

  /** The most that the files of one checkpoint may come to. */
  get roomForFiles(): number {
    return this.options.limits.maxBytes * FILES_SHARE;
  }

  /** The files that writing these paths would replace or remove, ignored ones too. */
  async inTheWayOf(paths: string[]): Promise<string[]> {
    if (!paths.length) return [];
    return fieldsOf(await this.run('in_the_way', { stdin: namesFor(paths) })).map((name) => name.slice(2));
  }

  /** What differs from the index, by size and times alone. */
  async #scan() {
    const others = 'ours ls-files -z --others --exclude-standard';
    const lists = [
      'git version',
      'used_kib',
      'ours diff-files -z --name-status',
      others,
      'theirs ls-files -z --cached --ignored --exclude-standard 2>/dev/null || true',
      `${others} --ignored --directory`,
    ];
    const script = `prepare ${quote(RAW_ATTRIBUTES)}\n${lists.map((list) => `${list} || exit; printf '\\0/\\0'`).join('\n')}`;
    let found: string[][] = [];
    const repositories: string[] = [];
    for (let depth = 0; depth <= MAX_NESTING; depth += 1) {
      found = (await this.run(script)).split('\0/\0').map((list) => fieldsOf(list));
      const nested = found[3]?.filter((path) => path.endsWith('/')) ?? [];
      if (!nested.length) break;
      repositories.push(...nested.map((folder) => folder.slice(0, -1)));
      // Git enters another repository only where the index has something. The seed is then dropped as a removed file.
      const seeds = nested.map((folder) => `100644 ${'1'.repeat(40)}\t${folder}.cordon-seed`);
      await this.run('ours update-index -z --index-info', { stdin: listOf(seeds) });
    }
    const [[about = ''] = [], [usedKib] = [], differing = [], untracked = [], tracked = [], ignored = []] = found;
    const [, major, minor] = /(\d+)\.(\d+)/.exec(about) ?? [];
    const named = differing.flatMap((path, index) =>
      index % 2 ? [{ path, isGone: differing[index - 1] === 'D' }] : [],
    );
    await this.forget(named.filter(({ isGone }) => isGone).map(({ path }) => path));
    return {
      stale: named.filter(({ isGone }) => !isGone).map(({ path }) => path),
      untracked,
      tracked,
      nested: repositories,
      usedBytes: Number(usedKib) * 1024,
      ignored,
      version: Number(major) + Number(minor) / 1000,
    };
  }

  async #measure(paths: string[]): Promise<{ unreadable: string[]; sizes: Map<string, number> }> {
    if (!paths.length) return { unreadable: [], sizes: new Map() };
    const stdin = namesFor(paths);
    const [unreadable, sizes] = await Promise.all([this.run('unfit', { stdin }), this.run('measure', { stdin })]);
    return {
      unreadable: fieldsOf(unreadable).map((name) => name.slice(2)),
      sizes: new Map(measured(sizes).map(({ path, size }) => [path, size])),
    };
  }

  /** The largest of these, where all of them would take the checkpoint past its share of the limit. */
  async #withoutRoom(
    paths: string[],
    { sizeOf, exempt, usedBytes }: { sizeOf(path: string): number; exempt: Set<string>; usedBytes: number },
  ): Promise<string[]> {
    if (!paths.length || usedBytes + sum(paths.map(sizeOf)) <= this.roomForFiles) return [];
    const incoming = new Set(paths);
    const held = measured(await this.run('ours ls-files -z | measure')).filter(({ path }) => !incoming.has(path));
    let total = sum(held.map(({ size }) => size));
    return paths
      .filter((path) => !exempt.has(path))
      .sort((a, b) => sizeOf(a) - sizeOf(b))
      .filter((path) => {
        total += sizeOf(path);
        return total > this.roomForFiles;
      });
  }

  async #add(paths: string[], sizeOf: (path: string) => number, version: number): Promise<void> {
    // An older git would make a pack of each file.
    const packed = paths.length >= MANY_FILES && version >= 2.038 ? '-c core.bigFileThreshold=1' : '';
    const mebibytes = (some: string[]): number => Math.round(sum(some.map(sizeOf)) / 2 ** 20);
    for (let start = 0, end = 0; start < paths.length; start = end) {
      for (let bytes = 0; end < paths.length && end - start < FILES_PER_PACK && bytes < BYTES_PER_PACK; end += 1) {
        bytes += sizeOf(paths[end] ?? '');
      }
      this.options.onProgress?.(
        `Taking a checkpoint: ${start} of ${paths.length} files, ${mebibytes(paths.slice(0, start))} of ${mebibytes(paths)} MiB`,
      );
      await this.run(`ours ${packed} update-index -z --add --remove --replace --stdin`, {
        stdin: listOf(paths.slice(start, end)),
      });
    }
  }

  /** A checkpoint must not be a second, unprotected place for a secret. What git tracks is there already. */
  async #secretAmong(paths: string[]): Promise<Set<string>> {
    const secret = new Set(paths.filter(this.options.isProtected));
    const tracked = secret.size ? await this.run('theirs ls-files -z 2>/dev/null || true') : '';
    for (const path of fieldsOf(tracked)) secret.delete(path);
    return secret;
  }
}
