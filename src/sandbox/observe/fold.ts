// Keeps an audit entry readable however much a command did.
import { posix } from 'node:path';
import type { Observed } from '../../audit/types.ts';
import { isWithin } from '../../base/paths.ts';

const MAX_PROGRAMS = 40;
const PROGRAM_CHARACTERS = 3000;
const ARGUMENT_CHARACTERS = 300;

/** Folders below this depth are never chosen, which bounds the work for each path. */
const MAX_DEPTH = 24;

type Folder = { path: string; depth: number; holds: string[] };

/** The folders that hold more than one of these paths, fullest first, and then deepest first. */
function sharedFolders(paths: Iterable<string>): Folder[] {
  const folders = new Map<string, Folder>();
  for (const held of paths) {
    for (let end = 0, depth = 0; end >= 0 && depth <= MAX_DEPTH; end = held.indexOf('/', end + 1), depth += 1) {
      const path = held.slice(0, end) || '/';
      const folder = folders.get(path) ?? { path, depth, holds: [] };
      folders.set(path, folder);
      folder.holds.push(held);
    }
  }
  return [...folders.values()]
    .filter(({ holds }) => holds.length > 1)
    .sort((a, b) => b.holds.length - a.holds.length || b.depth - a.depth);
}

/**
 * At most `limit` paths that cover all of these. It replaces paths by their folder, deepest and fullest first, and
 * folds into one of `roots` only when nothing else is left. So a few edits stay exact beside a large install.
 */
export function foldPaths(paths: Iterable<string>, limit: number, roots: string[]): string[] {
  const folded = new Set(paths);
  const isBelowRoots = ({ path }: Folder): boolean => path !== '/' && !roots.some((root) => isWithin(path, root));
  const isUnfolded = ({ holds }: Folder): boolean => holds.every((path) => folded.has(path));
  for (const mayBeChosen of [isBelowRoots, () => true]) {
    const folders = folded.size > limit ? sharedFolders(folded).filter(mayBeChosen) : [];
    for (const fullest of folders) {
      if (folded.size <= limit) break;
      if (!isUnfolded(fullest)) continue;
      const isEnough = (folder: Folder): boolean => folder.holds.length > folded.size - limit && isUnfolded(folder);
      const [chosen = fullest] = isEnough(fullest) ? folders.filter(isEnough).sort((a, b) => b.depth - a.depth) : [];
      for (const path of chosen.holds) folded.delete(path);
      folded.add(chosen.path);
    }
  }
  return [...folded].sort();
}

/** An argument is left out whole, since half of a secret could not be masked. */
function shortened(argv: string[]): string[] {
  let room = ARGUMENT_CHARACTERS;
  const end = argv.findIndex((argument) => {
    room -= argument.length + 1;
    return room < 0;
  });
  return end < 0 ? argv : [...argv.slice(0, end), '…'];
}

/** The programs that fit, in the order in which they started. The first run of each name goes before any second one. */
export function selectPrograms(programs: Observed['programs']): { programs: Observed['programs']; isAll: boolean } {
  const runs = new Map<string, number>();
  const ranked = programs.map(({ argv, cwd }, order) => {
    const name = posix.basename(argv[0] ?? '');
    runs.set(name, (runs.get(name) ?? 0) + 1);
    const short = shortened(argv);
    return { argv: short, cwd, order, rank: runs.get(name) ?? 0, isWhole: short === argv };
  });
  let room = PROGRAM_CHARACTERS;
  const chosen = ranked
    .sort((a, b) => a.rank - b.rank)
    .slice(0, MAX_PROGRAMS)
    .filter(({ argv, cwd, rank }) => {
      room -= argv.join(' ').length + cwd.length;
      return room >= 0 || (rank === 1 && room > -2 * PROGRAM_CHARACTERS);
    })
    .sort((a, b) => a.order - b.order);
  return {
    programs: chosen.map(({ argv, cwd }) => ({ argv, cwd })),
    isAll: chosen.length === programs.length && chosen.every(({ isWhole }) => isWhole),
  };
}
