import { PATH_PARAMETER, SUDO_PARAMETER } from './arguments.ts';
import { changeFile, viewDiff } from './edit/change.ts';
import { isBinary, TextFile } from './edit/text-file.ts';
import type { Tool } from './types.ts';

type Args = { path: string; content: string; sudo?: boolean };

export const writeFileTool: Tool<Args> = {
  name: 'write_file',
  description:
    'Create a file, with any missing folders, or replace all of its content. To change part of a file, use patch.',
  parameters: {
    type: 'object',
    properties: { path: PATH_PARAMETER, content: { type: 'string' }, sudo: SUDO_PARAMETER },
    required: ['path', 'content'],
    additionalProperties: false,
  },
  annotations: { readOnly: false, destructive: true },
  summarize: ({ path }) => path,
  async run({ content, ...file }, context) {
    const change = await changeFile(context, file, (before) =>
      before?.length && !isBinary(before) ? new TextFile(before).rewrite(content) : Buffer.from(content),
    );
    context.onDiff(viewDiff(change));
    return { bytes_written: change.after?.length, created: !change.before };
  },
};
