import { mkdirSync, realpathSync, rmSync } from 'node:fs';
import { join, posix } from 'node:path';
import picomatch from 'picomatch';
import { CordonError, messageOf } from '../../base/errors.ts';
import { temporaryName } from '../../base/paths.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import { look, walk } from '../host-files.ts';
import { KeptFiles } from '../keep.ts';
import { isPlainPath, linkStaysInside, parentsOf, touchesGit } from '../names.ts';
import { MAX_RETURN_BYTES, sameNames } from '../sync/changes.ts';
import { pack } from './pack.ts';
import { inFolder } from './target.ts';
import { writeEntry } from './write-entry.ts';

export type CopiedOut = {
  /** Files and links, relative to the host folder. */
  copied: string[];
  /** The patterns that named nothing. */
  unmatched: string[];
  skipped: { path: string; why: string }[];
};

type Options = { signal?: AbortSignal | undefined; maxBytes?: number };

function readPattern(written: string, workspace: string) {
  const pattern = posix.relative(workspace, posix.resolve(workspace, written));
  if (pattern && !isPlainPath(pattern)) {
    throw new CordonError('INVALID_ARGUMENT', `${written} is outside the workspace. Copy it into the workspace first.`);
  }
  const { base, isGlob } = picomatch.scan(pattern, { unescape: true });
  const isMatch = pattern ? picomatch(pattern, { dot: true, nonegate: true }) : () => true;
  const covers = (path: string) => [...parentsOf(path), path].some((it) => it === pattern || isMatch(it));
  return { written, covers, start: isGlob ? base : pattern };
}

/**
 * Copies what the paths or globs name, relative to the target's workspace, to the same places under `hostFolder`. A
 * folder comes with all that it holds. Nothing that arrives leads outside `hostFolder`.
 */
export async function copyOut(
  sandbox: InternalSandbox,
  patterns: readonly string[],
  hostFolder: string,
  options: Options = {},
): Promise<CopiedOut> {
  const { signal, maxBytes = MAX_RETURN_BYTES } = options;
  const read = patterns.map((pattern) => readPattern(pattern, sandbox.info.workspace));
  const result: CopiedOut = { copied: [], unmatched: [], skipped: [] };
  const skip = (path: string, why: string): boolean => !result.skipped.push({ path, why });
  return inFolder(sandbox, { tool: 'copy_out', access: 'read', signal }, async (folder) => {
    const listed = [...(await folder.list([...new Set(read.map(({ start }) => start))], ['.git'])).kinds.keys()];
    result.unmatched = read.filter(({ covers }) => !listed.some(covers)).map(({ written }) => written);
    const mayCome = (path: string): boolean => {
      if (!isPlainPath(path) || touchesGit(path)) return skip(path, 'its name is not safe here');
      const objection = folder.authorization.policyShell.policy.objection(posix.join(folder.root, path), 'read');
      return !objection || skip(path, `it is protected (rule ${objection.rule})`);
    };
    const wanted = sameNames(listed.filter((path) => read.some(({ covers }) => covers(path)) && mayCome(path)));
    if (!wanted.size) return result;

    mkdirSync(hostFolder, { recursive: true });
    const staging = join(hostFolder, temporaryName());
    mkdirSync(staging, { mode: 0o700 });
    try {
      const { arrivals, failure } = await folder.fetch({ staging, wanted, maxBytes });
      for (const arrival of arrivals) {
        const { path } = arrival;
        wanted.delete(path);
        try {
          if (arrival.kind === 'link' && !linkStaysInside(path, arrival.link))
            throw new Error('it is a link that leads outside');
          writeEntry(hostFolder, arrival);
          if (arrival.kind !== 'folder') result.copied.push(path);
        } catch (error) {
          skip(path, messageOf(error));
        }
      }
      if (failure) throw failure;
    } finally {
      rmSync(staging, { recursive: true, force: true });
    }
    for (const path of wanted.keys()) skip(path, 'it could not be read');
    result.copied.sort();
    return result;
  });
}

/** Removes an earlier run's results under `root`, once all of them are kept. Returns what the user should hear. */
export function clearResults(home: string, root: string, paths: string[]): string | undefined {
  const keptFiles = new KeptFiles({ home, root });
  for (const path of paths) {
    if (look(path)?.isDirectory()) for (const under of walk(path)) keepNamed(keptFiles, join(path, under));
    else keptFiles.keep(path);
  }
  for (const path of paths) rmSync(path, { recursive: true, force: true });
  return keptFiles.notice();
}

function keepNamed(keptFiles: KeptFiles, path: string): void {
  if (look(path)) return void keptFiles.keep(path);
  throw new CordonError(
    'CONFLICT',
    `${path} cannot be kept, since its name is not UTF-8. Move it, or name another folder.`,
  );
}

/** Copies what a host folder holds over the target's workspace, and resolves to the relative paths. It may be absent. */
export async function copyIn(
  sandbox: InternalSandbox,
  hostFolder: string,
  { signal }: Pick<Options, 'signal'> = {},
): Promise<string[]> {
  if (!look(hostFolder)) return [];
  const root = realpathSync(hostFolder);
  const paths = [...walk(root, (path) => !touchesGit(path))];
  const members = paths.map((path) => ({ path, source: join(root, path) }));
  await inFolder(sandbox, { tool: 'copy_in', access: 'write', signal }, async (folder) => {
    await folder.admit('copy_in', 'write', paths);
    await folder.receive(pack(members));
  });
  return paths;
}
