import { posix } from 'node:path';
import picomatch from 'picomatch';
import { CordonError } from '../../base/errors.ts';
import { displayPath, resolvePath } from './arguments.ts';
import { hasRipgrep, ripgrep, type SearchEngine } from './search/engines.ts';
import { formatMatches, readMatches } from './search/matches.ts';
import type { Tool, ToolContext, ToolResult } from './types.ts';

type Args = {
  pattern: string;
  target: 'content' | 'files';
  path: string;
  file_glob?: string;
  limit: number;
  offset: number;
  output_mode: 'content' | 'files_only' | 'count';
  context: number;
};

const MAX_LIMIT = 500;
/** From this many matches on, one text is much shorter than an object for each. */
const AS_TEXT_FROM = 5;

export function searchFilesTool(): Tool<Args> {
  let engine: SearchEngine | undefined;
  return {
    name: 'search_files',
    description:
      "Search files' content with a regular expression, or find files by name with a glob. It skips what git " +
      'ignores, and never looks inside protected files such as .env. When the result is truncated, go on from ' +
      'next_offset.',
    parameters: {
      type: 'object',
      properties: {
        pattern: {
          type: 'string',
          minLength: 1,
          description: 'A regular expression for one line; start it with (?i) to ignore case. For files, a glob',
        },
        target: { type: 'string', enum: ['content', 'files'], default: 'content' },
        path: { type: 'string', default: '.', description: 'The folder or file to search' },
        file_glob: { type: 'string', description: 'Only files like this, such as *.py or src/**/*.ts' },
        limit: { type: 'integer', minimum: 1, default: 50 },
        offset: { type: 'integer', minimum: 0, default: 0 },
        output_mode: { type: 'string', enum: ['content', 'files_only', 'count'], default: 'content' },
        context: { type: 'integer', minimum: 0, maximum: 100, default: 0, description: 'Lines around each match' },
      },
      required: ['pattern'],
      additionalProperties: false,
    },
    annotations: { readOnly: true, destructive: false },
    summarize: ({ pattern, path }) => (path === '.' ? pattern : `${pattern} in ${path}`),
    async run(given, context) {
      engine ??= (await hasRipgrep(context)) ? ripgrep : (await import('./search/engines.ts')).findAndGrep;
      const args = {
        ...given,
        path: resolvePath(context.sandbox, given.path),
        limit: Math.min(given.limit, MAX_LIMIT),
      };
      return args.target === 'files' ? searchNames(engine, args, context) : searchContent(engine, args, context);
    },
  };
}

/** A glob with no slash is for a file's name; any other is for its path from the root, or from a folder below. */
function globFilter(root: string, glob: string | undefined): (path: string) => boolean {
  if (!glob) return () => true;
  if (glob.startsWith('!')) {
    const excluded = globFilter(root, glob.slice(1));
    return (path) => !excluded(path);
  }
  const fits = picomatch(glob.startsWith('/') ? glob : `**/${glob.replace(/^\.\//, '')}`, { dot: true });
  return (path) =>
    fits(glob.startsWith('/') ? path : path.slice(root.length).replace(/^\//, '') || posix.basename(path));
}

function paging(total: number, next: number): ToolResult {
  return next < total ? { truncated: true, next_offset: next } : { truncated: false };
}

function pageOfFiles(paths: readonly string[], { offset, limit }: Args, { sandbox }: ToolContext): ToolResult {
  const files = paths.slice(offset, offset + limit).map((path) => displayPath(sandbox, path));
  return { total_count: paths.length, files, ...paging(paths.length, offset + limit) };
}

async function searchNames(engine: SearchEngine, args: Args, context: ToolContext): Promise<ToolResult> {
  const isPlain = !/[*?[{/]/.test(args.pattern);
  const filters = [isPlain ? `*${args.pattern}*` : args.pattern, args.file_glob].map((glob) =>
    globFilter(args.path, glob),
  );
  const paths = (await engine.listFiles(args.path, context)).filter((path) => filters.every((fits) => fits(path)));
  return pageOfFiles(paths.sort(), args, context);
}

async function searchContent(engine: SearchEngine, args: Args, context: ToolContext): Promise<ToolResult> {
  const { sandbox } = context;
  const { path: root, offset, limit } = args;
  const found = await engine.countMatches(root, args.pattern, context);
  // Protected files go without a word: even a count of their matches would let a model spell out a secret.
  const readable = new Set(
    await sandbox.readable([root, ...[...found.keys()].filter(globFilter(root, args.file_glob))]),
  );
  if (!readable.has(root)) throw new CordonError('BLOCKED', `${root} is protected, so it cannot be searched.`);
  const counts = [...found].filter(([path]) => readable.has(path)).sort(([a], [b]) => (a < b ? -1 : 1));
  const total = counts.reduce((sum, [, count]) => sum + count, 0);

  if (args.output_mode === 'files_only')
    return pageOfFiles(
      counts.map(([path]) => path),
      args,
      context,
    );
  if (args.output_mode === 'count') {
    const page = counts.slice(offset, offset + limit).map(([path, count]) => [displayPath(sandbox, path), count]);
    return { total_count: total, counts: Object.fromEntries(page), ...paging(counts.length, offset + limit) };
  }

  const matches = await readMatches(engine, counts, args, context);
  if (matches.length < AS_TEXT_FROM && args.context === 0) {
    const listed = matches.map(({ path, line, content }) => ({ path: displayPath(sandbox, path), line, content }));
    return { total_count: total, matches: listed, ...paging(total, offset + limit) };
  }
  const format = (count: number): string =>
    formatMatches(matches.slice(0, count), (path) => displayPath(sandbox, path));
  let count = limit;
  while (count > 1 && format(count).length > context.maxChars) count = Math.ceil(count / 2);
  return { total_count: total, matches_text: format(count), ...paging(total, offset + count) };
}
