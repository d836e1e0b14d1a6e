// Searches files on the target, with ripgrep where it is installed and with find and grep elsewhere. matches.ts turns
// the output of either into the same results.

import type { ExecResult } from '../../../sandbox/types.ts';
import { badCall } from '../arguments.ts';
import { runForTool } from '../commands.ts';
import type { ToolContext } from '../types.ts';
import { readIgnoreRules } from './gitignore.ts';

/** The programs that search on the target. Paths are absolute. `.git` and what git ignores are left out. */
export type SearchEngine = {
  listFiles(root: string, context: ToolContext): Promise<string[]>;
  /** The number of matching lines, for each file that has any. */
  countMatches(root: string, pattern: string, context: ToolContext): Promise<Map<string, number>>;
  /** The start of a command that takes grep's `-n`, `-H`, `-m` and `-C`, and files. */
  grepWords(pattern: string): string[];
};

/** A search that printed something has worked, even if it could not open every file. */
function outputOf({ stdout, stderr, exitCode }: ExecResult): string {
  const problems = stderr.split('\n').filter((line) => line.trim() && !/permission denied/i.test(line));
  if (stdout || exitCode === 0 || problems.length === 0) return stdout;
  throw badCall(`The search failed: ${problems.slice(0, 8).join('\n')}`);
}

// A config file could change the output, or name a program to run on every file.
const RG = ['rg', '--no-config'];
const WALK = [...RG, '--hidden', '--no-require-git', '--glob', '!.git', '--null'];

export async function hasRipgrep(context: ToolContext): Promise<boolean> {
  return (await runForTool(context, [...RG, '--version'])).exitCode === 0;
}

export const ripgrep: SearchEngine = {
  async listFiles(root, context) {
    const result = await runForTool(context, [...WALK, '--files', root]);
    return outputOf(result).split('\0').filter(Boolean);
  },
  async countMatches(root, pattern, context) {
    const result = await runForTool(context, [...WALK, '--crlf', '--count', '-H', '-e', pattern, root]);
    const rows = outputOf(result).matchAll(/([^\0]+)\0(\d+)\r?\n/g);
    return new Map([...rows].map(([, path = '', count]) => [path, Number(count)]));
  },
  grepWords: (pattern) => [...RG, '--crlf', '--no-heading', '--sort', 'path', '-e', pattern],
};

/** Only flags that GNU, BSD and busybox share. */
export const findAndGrep: SearchEngine = {
  async listFiles(root, context) {
    const files = await walk(root, context, ['-print0'], (output) =>
      output.split('\0').flatMap((path) => (path ? [[path, 0]] : [])),
    );
    return [...files.keys()];
  },
  async countMatches(root, pattern, context) {
    const action = ['-exec', ...grepWords(pattern), '-c', '-H', '{}', '+'];
    const files = await walk(root, context, action, (output) =>
      [...output.matchAll(/(.+?):(\d+)\n/gs)].map(([, path = '', count]) => [path, Number(count)]),
    );
    return new Map([...files].filter(([, count]) => count > 0));
  },
  grepWords,
};

async function walk(
  root: string,
  context: ToolContext,
  action: string[],
  parse: (output: string) => [path: string, count: number][],
): Promise<Map<string, number>> {
  const rules = await readIgnoreRules(root, context);
  const names = ['.git', ...rules.prunable].flatMap((name) => ['-o', '-name', name]).slice(1);
  const prune = ['-type', 'd', '(', ...names, ')', '!', '-path', root.replace(/[\\*?[]/g, '\\$&'), '-prune'];
  const files = parse(
    outputOf(await runForTool(context, ['find', '-H', root, ...prune, '-o', '-type', 'f', ...action])),
  );
  await rules.readNested(files.map(([path]) => path));
  return new Map(files.filter(([path]) => !rules.ignores(path)));
}

const ESCAPES: Record<string, string> = { d: '0-9', s: '[:space:]', w: '[:alnum:]_', t: '\t' };

/** Models write patterns for ripgrep. This puts the common parts of that syntax as POSIX has them. */
function grepWords(pattern: string): string[] {
  const body = pattern.replace(/^\(\?i\)/, '');
  const extended = body.replace(
    /\\(.)|\[(\^?)((?:\[:\w+:\]|\\.|[^\]\\])+)\]|\(\?:|[*+?}]\?|\{\}|\$/g,
    (token, escaped, not, members) => {
      if (escaped !== undefined) {
        const set = ESCAPES[escaped.toLowerCase()];
        return set ? `[${escaped === escaped.toLowerCase() ? '' : '^'}${set}]` : token;
      }
      if (members !== undefined) return bracket(not, members);
      // find would put a file's name in place of `{}`.
      if (token === '{}') return '[{][}]';
      return token === '$' ? '\r?$' : token.charAt(0);
    },
  );
  return ['grep', '-I', '-E', ...(body === pattern ? [] : ['-i']), '-e', extended];
}

/** POSIX has no escapes inside brackets: `]` is itself only when first, and `-` when last. */
function bracket(not: string, members: string): string {
  let [first, last] = ['', ''];
  const middle = members.replace(/\\(.)/g, (_, char: string) => {
    if (char === ']') first = char;
    else if (char === '-') last = char;
    else return ESCAPES[char] ?? char;
    return '';
  });
  return `[${not}${first}${middle}${last}]`;
}
