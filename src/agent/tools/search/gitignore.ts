import { posix } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { runForTool } from '../commands.ts';
import type { ToolContext } from '../types.ts';

export type SearchExclusions = {
  /** Names of folders that are ignored at any depth, so that the walk need not enter them. */
  prunable: string[];
  /** Adds the rules of the `.gitignore` files among these paths. */
  readNested(paths: readonly string[]): Promise<void>;
  ignores(path: string): boolean;
};

const MAX_NESTED_FILES = 500;

/** The `.gitignore` rules for what is under `root`, read without git, which the target may lack. */
export async function readIgnoreRules(root: string, context: ToolContext): Promise<SearchExclusions> {
  const byFolder = new Map<string, Ignore>();

  async function read(files: readonly string[]): Promise<string[]> {
    const readable = await context.sandbox.readable(files);
    if (readable.length === 0) return [];
    const { stdout } = await runForTool(context, ['grep', '-s', '-H', '-e', '.', ...readable]);
    return [...stdout.matchAll(/^(.*?)\/\.gitignore:\ufeff?(.*)$/gm)].map(([, folder = '', rule = '']) => {
      byFolder.set(folder, (byFolder.get(folder) ?? ignore({ ignorecase: false })).add(rule));
      return rule.trim();
    });
  }

  /** The deepest file that has a rule for the path decides. */
  function isListed(path: string): boolean {
    for (const folder of foldersAbove(path)) {
      const relative = path.slice(folder.length + 1);
      const verdict = ignore.isPathValid(relative) ? byFolder.get(folder)?.test(relative) : undefined;
      if (verdict?.ignored || verdict?.unignored) return verdict.ignored;
    }
    return false;
  }

  const { workspace } = context.sandbox.info;
  const above = foldersAbove(root).filter((folder) => `${folder}/`.startsWith(`${workspace}/`));
  const rules = await read([root, ...above].map((folder) => `${folder}/.gitignore`));
  // Whoever names an ignored folder wants to see inside it.
  const rootIsIgnored = isListed(`${root}/`);
  if (rootIsIgnored) for (const folder of above) byFolder.delete(folder);
  const names = rootIsIgnored
    ? []
    : rules.filter((rule) => /^[\w.-]+\/?$/.test(rule)).map((rule) => rule.replace('/', ''));

  function ignores(path: string): boolean {
    const folders = foldersAbove(path).filter((folder) => folder.length > root.length);
    return path !== root && (isListed(path) || folders.some((folder) => isListed(`${folder}/`)));
  }

  return {
    prunable: names.filter((name) => !rules.some((rule) => rule.startsWith('!') && rule.includes(name))),
    async readNested(paths) {
      const nested = paths.filter(
        (path) => path.endsWith('/.gitignore') && !byFolder.has(posix.dirname(path)) && !ignores(path),
      );
      if (nested.length > 0) await read(nested.slice(0, MAX_NESTED_FILES));
    },
    ignores,
  };
}

/** Nearest first, without `/` itself. */
function foldersAbove(path: string): string[] {
  const parent = posix.dirname(path);
  return parent === '/' ? [] : [parent, ...foldersAbove(parent)];
}
