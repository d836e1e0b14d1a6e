import { posix } from 'node:path';
import { CordonError, messageOf } from '../../base/errors.ts';
import { sha256 } from '../../base/sha256.ts';
import { isSame } from '../../base/text/change.ts';
import { clipLine } from '../../base/text/clip.ts';
import { badCall } from '../tools/arguments.ts';
import { asTextFile, viewDiff } from '../tools/edit/change.ts';
import { plainText } from '../tools/edit/plain-text.ts';
import { replaceText } from '../tools/edit/replace.ts';
import type { Tool } from '../tools/types.ts';
import { checkSkillSize, IGNORED, listingOf, type SkillFiles } from './folder.ts';
import { NO_FILES } from './library.ts';
import { checkName, MANIFEST, parseManifest } from './manifest.ts';
import type { SkillParts } from './view-tools.ts';

type Args = {
  action: 'create' | 'patch' | 'edit' | 'delete' | 'write_file' | 'remove_file';
  name: string;
  category?: string;
  replace_all?: boolean;
} & Partial<Record<'content' | 'old_string' | 'new_string' | 'file_path' | 'file_content', string>>;

const TEXT = { type: 'string', maxLength: 100_000 };
const PARAMETERS = {
  type: 'object',
  properties: {
    action: { type: 'string', enum: ['create', 'patch', 'edit', 'delete', 'write_file', 'remove_file'] },
    name: { type: 'string', description: 'Lower-case words with hyphens.' },
    content: {
      ...TEXT,
      description:
        'For create and edit: all of SKILL.md, starting with YAML front matter that has name and description.',
    },
    category: { type: 'string' },
    old_string: TEXT,
    new_string: TEXT,
    replace_all: { type: 'boolean' },
    file_path: {
      type: 'string',
      description: 'Within the skill, such as scripts/run.sh. For patch it defaults to SKILL.md.',
    },
    file_content: TEXT,
  },
  required: ['action', 'name'],
  additionalProperties: false,
};
const WHY = 'A skill steers later runs, in every project.';

export function skillManageTool(
  { library, conversation, actOnHost }: SkillParts,
  redact: (text: string) => string,
): Tool<Args> {
  return {
    name: 'skill_manage',
    description:
      'Save a procedure that worked as a skill, or mend a skill that proved wrong or incomplete. Prefer patch to edit. ' +
      'The user is shown each change and must approve it.',
    parameters: PARAMETERS,
    // It changes nothing on the backend, so it needs no checkpoint.
    annotations: { readOnly: true, destructive: false },
    summarize: ({ action, name, file_path = '' }) => `${action} ${name} ${file_path}`.trim(),
    async run(args, context) {
      const { action, category } = args;
      const name = checkName(args.name.normalize());
      const current = action === 'create' ? library.find(name) : library.get(name);
      if (action === 'create' && current)
        throw badCall(`There is already a skill ${name}. Use patch or edit, or another name.`);
      const before = library.filesOf(current);
      const after = action === 'delete' ? NO_FILES : changed(name, before, args);
      const diff = diffBetween(name, before, after, redact);
      if (!diff) return { success: true, no_change: true };

      const change = { name, before, after, category, conversation, note: `${action} by the agent` };
      const act = {
        summary: `${action} skill ${name}${action === 'delete' ? '' : ` (content ${sha256(listingOf(after)).slice(0, 12)})`}`,
        writes: [library.folderFor(change, current)],
        ask: { rule: 'skill-change', why: WHY, detail: diff },
      };
      const version = await actOnHost(context, act, () => library.save(change, library.find(name)));
      return { success: true, name, version };
    },
  };
}

function needed(args: Args, field: 'content' | 'old_string' | 'new_string' | 'file_path' | 'file_content'): string {
  const value = args[field];
  if (value === undefined) throw badCall(`${args.action} needs ${field}.`);
  return value;
}

function pathWithin(files: SkillFiles, written: string): string {
  const path = posix.normalize(written);
  if (path.split('/').some((step) => ['', '.', '..'].includes(step) || IGNORED.has(step)) || /\p{C}/u.test(path)) {
    throw badCall(
      `${JSON.stringify(written)} cannot be a file of a skill. Give a path within it, such as scripts/run.sh.`,
    );
  }
  // Some file systems ignore case, and would write over a file that the diff does not show.
  const [lower, isNew] = [path.toLowerCase(), !files.has(path)];
  const clashes = (other: string): boolean => `${other}/`.startsWith(`${lower}/`) || lower.startsWith(`${other}/`);
  const clash = isNew && [...files.keys()].find((other) => clashes(other.toLowerCase()));
  if (clash) throw badCall(`${path} clashes with ${clash}. Choose another path.`);
  return path;
}

function changed(name: string, before: SkillFiles, args: Args): SkillFiles {
  const { action } = args;
  const isWhole = action === 'create' || action === 'edit';
  if (isWhole && (args.file_path || MANIFEST) !== MANIFEST)
    throw badCall(`${action} is for ${MANIFEST}. Use write_file.`);
  const path = pathWithin(before, action.endsWith('_file') ? needed(args, 'file_path') : args.file_path || MANIFEST);
  const [old, after] = [before.get(path), new Map(before)];
  if (action === 'remove_file') {
    if (path === MANIFEST) throw badCall(`A skill needs its ${MANIFEST}. To remove the skill, use delete.`);
    if (!after.delete(path)) throw new CordonError('NOT_FOUND', `${name} has no file ${path}.`);
    return after;
  }
  const bytes =
    action === 'patch'
      ? replaceText(
          asTextFile(path, old?.bytes),
          needed(args, 'old_string'),
          needed(args, 'new_string'),
          args.replace_all ?? false,
        )
      : Buffer.from(needed(args, isWhole ? 'content' : 'file_content'));
  if (path === MANIFEST) checkManifest(name, bytes);
  after.set(path, { bytes, executable: old?.executable ?? bytes.subarray(0, 2).toString() === '#!' });
  checkSkillSize(
    name,
    after.size,
    [...after.values()].reduce((sum, file) => sum + file.bytes.length, 0),
  );
  return after;
}

function checkManifest(name: string, bytes: Buffer): void {
  try {
    const named = parseManifest(bytes, name).name;
    if (named !== name) throw new Error(`Its front matter says name: ${named}, but the skill is ${name}.`);
  } catch (error) {
    throw badCall(`Nothing was changed: ${MANIFEST} would not load. ${messageOf(error)}`);
  }
}

/** All that the person approves. It throws rather than leave any new text unshown. */
function diffBetween(name: string, old: SkillFiles, wanted: SkillFiles, redact: (text: string) => string): string {
  const diffs = [...new Set([...old.keys(), ...wanted.keys()])].map((path) => {
    const [before, after] = [old.get(path)?.bytes, wanted.get(path)?.bytes];
    if (isSame(before, after)) return '';
    const diff = viewDiff({ path: `${name}/${path}`, before, after });
    if (after?.length && (plainText(after) === undefined || !diff.includes('\n@@ '))) {
      throw badCall(
        `Nothing was changed: ${path} must be text, and its change small enough to show. Make it in smaller steps.`,
      );
    }
    const added = diff
      .split('\n')
      .flatMap((line) => (line.startsWith('+') ? line.slice(1) : []))
      .join('\n');
    const lines = new Set(added.split('\n'));
    const masked = redact(added)
      .split('\n')
      .find((line) => !lines.has(line));
    if (masked !== undefined) {
      throw badCall(
        `Nothing was changed: this looks like a secret: ${clipLine(masked, 200)}\nUse a variable, such as $TOKEN.`,
      );
    }
    return diff;
  });
  // Models read tag characters, and terminals draw nothing for them.
  return diffs.join('').replace(/[\u{e0000}-\u{e007f}]/gu, (tag) => `\\u{${tag.codePointAt(0)?.toString(16)}}`);
}
