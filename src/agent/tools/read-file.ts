import { posix } from 'node:path';
import { codeOf, messageOf } from '../../base/errors.ts';
import { clipLine } from '../../base/text/clip.ts';
import { displayPath, PATH_PARAMETER, resolvePath, SUDO_PARAMETER } from './arguments.ts';
import { runForTool } from './commands.ts';
import { isBinary, TextFile } from './edit/text-file.ts';
import type { Tool, ToolContext, ToolResult } from './types.ts';

type Args = { path: string; offset: number; limit: number; sudo?: boolean };

const MAX_LINE_CHARS = 2000;

export const readFileTool: Tool<Args> = {
  name: 'read_file',
  description:
    'Read a text file. Each line comes as NUMBER|TEXT, and the number and bar are not part of the file. ' +
    'When the result is truncated, go on from next_offset.',
  parameters: {
    type: 'object',
    properties: {
      path: PATH_PARAMETER,
      offset: { type: 'integer', minimum: 0, default: 1, description: 'The first line to show, counted from 1' },
      limit: { type: 'integer', minimum: 1, default: 2000, description: 'The most lines to show' },
      sudo: SUDO_PARAMETER,
    },
    required: ['path'],
    additionalProperties: false,
  },
  annotations: { readOnly: true, destructive: false },
  summarize: ({ path }) => path,
  async run(args, context) {
    try {
      const bytes = await context.sandbox.readFile(args.path, { ...context.call, sudo: args.sudo });
      return page(bytes, args, context.maxChars);
    } catch (error) {
      const failure = { error: messageOf(error) };
      switch (codeOf(error)) {
        case 'NOT_FOUND':
          return { ...failure, similar_files: await similarFiles(args.path, context) };
        case 'IS_DIRECTORY':
          return { ...failure, hint: 'List it with search_files and target "files".' };
        case 'TOO_LARGE':
          return { ...failure, hint: 'Use search_files, or sed -n in the terminal.' };
        default:
          throw error;
      }
    }
  },
};

function page(bytes: Buffer, { offset, limit }: Args, maxChars: number): ToolResult {
  if (isBinary(bytes)) {
    const hint = 'This is not text. Inspect it in the terminal.';
    return { content: '', total_lines: 0, file_size: bytes.length, truncated: false, is_binary: true, hint };
  }
  const lines = new TextFile(bytes).lines;
  const first = Math.max(offset, 1);
  const numbered: string[] = [];
  let chars = 0;
  for (let line = first - 1; line < lines.length && numbered.length < limit; line++) {
    const text = `${line + 1}|${clipLine(lines.at(line), MAX_LINE_CHARS)}`;
    chars += text.length + 1;
    if (chars > maxChars && numbered.length > 0) break;
    numbered.push(text);
  }
  const next = first + numbered.length;
  const truncated = next <= lines.length;
  return {
    content: numbered.join('\n'),
    total_lines: lines.length,
    file_size: bytes.length,
    truncated,
    is_binary: false,
    ...(truncated && { next_offset: next }),
    ...(numbered.length === 0 && { hint: `The file has ${lines.length} lines.` }),
  };
}

async function similarFiles(path: string, context: ToolContext): Promise<string[]> {
  const { dir, name } = posix.parse(resolvePath(context.sandbox, path));
  // A guess is not worth a prompt.
  if ((await context.sandbox.readable([dir])).length === 0) return [];
  const listing = await runForTool(context, ['ls', '-A', dir]).catch(() => undefined);
  const wanted = name.toLowerCase();
  return (listing?.stdout.split('\n') ?? [])
    .filter((entry) => {
      const stem = posix.parse(entry).name.toLowerCase();
      return stem.includes(wanted) || (stem.length > 2 && wanted.includes(stem));
    })
    .slice(0, 5)
    .map((entry) => displayPath(context.sandbox, `${dir}/${entry}`));
}
