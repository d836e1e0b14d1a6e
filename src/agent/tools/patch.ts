import { isSame, type PlannedChange } from '../../base/text/change.ts';
import { clipMiddle } from '../../base/text/clip.ts';
import { badCall, PATH_PARAMETER, SUDO_PARAMETER } from './arguments.ts';
import { applyPatch } from './edit/apply-patch.ts';
import { asTextFile, changeFile, viewDiff } from './edit/change.ts';
import { replaceText } from './edit/replace.ts';
import { parsePatch } from './edit/v4a.ts';
import type { Tool, ToolContext } from './types.ts';

type Args = {
  mode?: 'replace' | 'patch';
  path?: string;
  old_string?: string;
  new_string?: string;
  replace_all?: boolean;
  patch?: string;
  sudo?: boolean;
};

const MAX_DIFF_CHARS = 8000;

const isV4a = ({ mode, patch, old_string }: Args): boolean => mode === 'patch' || Boolean(patch && !old_string);

export const patchTool: Tool<Args> = {
  name: 'patch',
  description:
    'Edit files. In replace mode, the default, old_string becomes new_string in the file at path. old_string must ' +
    'be unique unless replace_all is set; differences in whitespace are tolerated. In patch mode a V4A patch ' +
    'changes several files, all or none.',
  parameters: {
    type: 'object',
    properties: {
      mode: { type: 'string', enum: ['replace', 'patch'] },
      // Models fill the other mode's arguments with empty strings.
      path: { ...PATH_PARAMETER, minLength: 0 },
      old_string: { type: 'string' },
      new_string: { type: 'string', description: 'Empty to delete the text' },
      replace_all: { type: 'boolean' },
      patch: {
        type: 'string',
        description:
          '*** Begin Patch\n*** Update File: PATH\n@@ an earlier line (optional)\n context\n-removed\n+added\n' +
          '*** Add File: PATH\n+line\n*** Delete File: PATH\n*** Move File: OLD -> NEW\n*** End Patch',
      },
      sudo: SUDO_PARAMETER,
    },
    additionalProperties: false,
  },
  annotations: { readOnly: false, destructive: true },
  summarize: ({ path, patch = '' }) =>
    path || [...patch.matchAll(/^\*\*\* ?\w+ File: *(.*\S)/gm)].map((match) => match[1]).join(', '),
  async run(args, context) {
    const changes = (await change(args, context)).filter(({ from, before, after }) => from || !isSame(before, after));
    if (changes.length === 0) return { success: true, no_change: true };
    const diff = changes
      .map((each) => (each.from ? `Moved ${each.from} to ${each.path}\n` : '') + viewDiff(each))
      .join('');
    context.onDiff(diff);
    const kept = changes.filter(({ after }) => after);
    return {
      success: true,
      diff: clipMiddle(diff, Math.min(MAX_DIFF_CHARS, context.maxChars)),
      files_modified: kept.filter(({ from, before }) => before && !from).map(({ path }) => path),
      files_created: kept.filter(({ from, before }) => !before || from).map(({ path }) => path),
      files_deleted: changes.flatMap(({ path, from, after }) => from ?? (after ? [] : path)),
    };
  },
};

async function change(args: Args, context: ToolContext): Promise<PlannedChange[]> {
  const { path, old_string, new_string, replace_all = false, patch, sudo } = args;
  if (isV4a(args)) {
    if (!patch) throw badCall('Nothing was changed: patch mode needs the argument patch.');
    return applyPatch(parsePatch(patch), { context, sudo });
  }
  if (!path || old_string === undefined || new_string === undefined) {
    throw badCall('Nothing was changed: replace mode needs path, old_string and new_string.');
  }
  const edit = (before: Buffer | undefined): Buffer =>
    replaceText(asTextFile(path, before), old_string, new_string, replace_all);
  return [await changeFile(context, { path, sudo }, edit)];
}
