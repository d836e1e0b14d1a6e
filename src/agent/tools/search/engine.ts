import type { ExecResult } from '../../../sandbox/types.ts';
import { badCall } from '../arguments.ts';
import type { ToolContext } from '../types.ts';

/** The programs that search on the target. Paths are absolute. `.git` and what git ignores are left out. */
export type Engine = {
  listFiles(root: string, context: ToolContext): Promise<string[]>;
  /** The number of matching lines, for each file that has any. */
  countMatches(root: string, pattern: string, context: ToolContext): Promise<Map<string, number>>;
  /** The start of a command that takes grep's `-n`, `-H`, `-m` and `-C`, and files. */
  grepWords(pattern: string): string[];
};

/** A search that printed something has worked, even if it could not open every file. */
export function outputOf({ stdout, stderr, exitCode }: ExecResult): string {
  const problems = stderr.split('\n').filter((line) => line.trim() && !/permission denied/i.test(line));
  if (stdout || exitCode === 0 || problems.length === 0) return stdout;
  throw badCall(`The search failed: ${problems.slice(0, 8).join('\n')}`);
}
