import { runProgram } from '../commands.ts';
import type { ToolContext } from '../types.ts';
import { type Engine, outputOf } from './engine.ts';

// A config file could change the output, or name a program to run on every file.
const RG = ['rg', '--no-config'];
const WALK = [...RG, '--hidden', '--no-require-git', '--glob', '!.git', '--null'];

export async function hasRipgrep(context: ToolContext): Promise<boolean> {
  return (await runProgram(context, [...RG, '--version'])).exitCode === 0;
}

export const ripgrep: Engine = {
  async listFiles(root, context) {
    const result = await runProgram(context, [...WALK, '--files', root]);
    return outputOf(result).split('\0').filter(Boolean);
  },
  async countMatches(root, pattern, context) {
    const result = await runProgram(context, [...WALK, '--crlf', '--count', '-H', '-e', pattern, root]);
    const rows = outputOf(result).matchAll(/([^\0]+)\0(\d+)\r?\n/g);
    return new Map([...rows].map(([, path = '', count]) => [path, Number(count)]));
  },
  grepWords: (pattern) => [...RG, '--crlf', '--no-heading', '--sort', 'path', '-e', pattern],
};
