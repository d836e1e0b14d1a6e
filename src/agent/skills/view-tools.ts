import { posix } from 'node:path';
import { CordonError } from '../../base/errors.ts';
import { startOf } from '../../base/text/clip.ts';
import type { ActOnHost } from '../../sandbox/host-gate.ts';
import { badCall } from '../tools/arguments.ts';
import { plainText } from '../tools/edit/plain-text.ts';
import type { Tool, ToolContext, ToolResult } from '../tools/types.ts';
import type { SkillFiles } from './folder.ts';
import type { SkillLibrary } from './library.ts';
import { MANIFEST } from './manifest.ts';

/** Copies of skills on the backend, which cannot see Cordon's home. */
export type SkillCopies = {
  /** Gives the folder on the backend. */
  put(name: string, files: SkillFiles, context: ToolContext): Promise<string>;
  removeAll(): Promise<void>;
};

export type SkillParts = { library: SkillLibrary; conversation: string; actOnHost: ActOnHost };

type ViewArgs = { name: string; file_path?: string; offset: number };

const READ_ONLY = { readOnly: true, destructive: false };
const MAX_LISTED_FILES = 100;

export function skillsListTool({ library }: SkillParts): Tool<{ category?: string }> {
  return {
    name: 'skills_list',
    description: "List the user's skills, each with what it is for.",
    parameters: { type: 'object', properties: { category: { type: 'string' } }, additionalProperties: false },
    annotations: READ_ONLY,
    async run({ category: wanted }, { maxChars }) {
      const all = library.scan().skills.filter(({ category }) => !wanted || `${category}/`.startsWith(`${wanted}/`));
      const share = Math.max(Math.floor(maxChars / all.length) - 80, 0);
      const skills = all.map(({ name, description, category }) => ({
        name,
        description: startOf(description, share),
        category,
      }));
      return { success: true, skills };
    },
  };
}

function pageOf(name: string, files: SkillFiles, path: string, offset: number, maxChars: number): ToolResult {
  const file = files.get(path);
  if (!file)
    throw new CordonError('NOT_FOUND', `${name} has no file ${path}. Without file_path, its files are listed.`);
  const text = plainText(file.bytes);
  if (text === undefined) throw badCall(`${path} is not text. Use it in the skill's skill_dir.`);
  const content = startOf(text.slice(offset), maxChars);
  const end = offset + content.length;
  return { success: true, name, content, ...(end < text.length && { next_offset: end }) };
}

export function skillViewTool({ library, conversation, actOnHost }: SkillParts, copies: SkillCopies): Tool<ViewArgs> {
  return {
    name: 'skill_view',
    description:
      'Load a skill: its instructions, and a copy of its files on the backend. With file_path, read one of its files.',
    parameters: {
      type: 'object',
      properties: {
        name: { type: 'string', minLength: 1 },
        file_path: { type: 'string' },
        offset: { type: 'integer', minimum: 0, default: 0, description: 'A next_offset, to read on.' },
      },
      required: ['name'],
      additionalProperties: false,
    },
    annotations: READ_ONLY,
    summarize: ({ name, file_path = '' }) => `${name} ${file_path}`.trim(),
    async run({ name: given, file_path, offset }, context) {
      const skill = library.get(posix.basename(given));
      const { name, variables } = skill;
      const files = library.filesOf(skill);
      const path = posix.normalize(file_path || MANIFEST);
      const page = pageOf(name, files, path, offset, context.maxChars);
      if (path !== MANIFEST || offset > 0) return page;

      const version = await actOnHost(context, { summary: `use skill ${name}` }, () =>
        library.recordUse(name, files, conversation),
      );
      const others = [...files.keys()].filter((each) => each !== MANIFEST);
      const hints =
        variables.length > 0
          ? [`It needs ${variables.join(', ')}, which only the user can pass in, with terminal.env_passthrough.`]
          : [];
      const result: ToolResult = { ...page, version };
      if (others.length > 0) {
        result.linked_files = others.slice(0, MAX_LISTED_FILES);
        result.skill_dir = await copies.put(name, files, context).catch((error: unknown) => {
          if (!(error instanceof CordonError) || !['BLOCKED', 'PERMISSION', 'IO', 'TOO_LARGE'].includes(error.code))
            throw error;
          context.onNotice(`The files of ${name} could not be copied to the backend. ${error.message}`);
        });
      }
      if (result.skill_dir)
        hints.push(
          "Relative paths, and any placeholder for the skill's folder, mean skill_dir. It is a copy: edits there do not last.",
        );
      return { ...result, ...(hints.length > 0 && { hint: hints.join(' ') }) };
    },
    close: copies.removeAll,
  };
}
