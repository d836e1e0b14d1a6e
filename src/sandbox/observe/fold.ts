// Keeps an audit entry readable however much a command did.
import { posix } from 'node:path';
import type { Observed } from '../../audit/types.ts';
import { isWithin } from '../../base/paths.ts';

const MAX_PROGRAMS = 40;
const PROGRAM_CHARACTERS = 3000;
const ARGUMENT_CHARACTERS = 300;

const depthOf = (path: string): number => path.split('/').length;

/**
 * At most `limit` paths that cover all of these. It replaces paths by their folder, deepest and fullest first, and
 * folds into one of `roots` only when nothing else is left. So a few edits stay exact beside a large install.
 */
export function foldPaths(paths: Iterable<string>, limit: number, roots: string[]): string[] {
  let folded = [...new Set(paths)];
  while (folded.length > limit) {
    const counts = new Map<string, number>();
    for (const path of folded) {
      for (let folder = path; folder !== '/'; ) {
        folder = posix.dirname(folder);
        counts.set(folder, (counts.get(folder) ?? 0) + 1);
      }
    }
    const enough = folded.length - limit + 1;
    const isAboveRoot = (folder: string): boolean => folder === '/' || roots.some((root) => isWithin(folder, root));
    const [chosen = '/'] = [...counts]
      .filter(([, count]) => count > 1)
      .map(([folder, count]) => ({ folder, gain: Math.min(count, enough), last: Number(isAboveRoot(folder)) }))
      .sort((a, b) => a.last - b.last || b.gain - a.gain || depthOf(b.folder) - depthOf(a.folder))
      .map(({ folder }) => folder);
    folded = [chosen, ...folded.filter((path) => !isWithin(chosen, path))];
  }
  return folded.sort();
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
