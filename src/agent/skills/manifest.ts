import { parseDocument } from 'yaml';
import { CordonError } from '../../base/errors.ts';
import { clipLine } from '../../base/text/clip.ts';
import { plainText } from '../tools/edit/plain-text.ts';

export const MANIFEST = 'SKILL.md';

export type SkillManifest = {
  name: string;
  description: string;
  /** The systems that it is for. Empty means any. */
  platforms: string[];
  /** The environment variables that it says it needs. */
  variables: string[];
};

const NAME = /^[\p{L}\p{N}][\p{L}\p{N}_.-]{0,63}$/u;
const MAX_DESCRIPTION_CHARS = 1024;
const MAX_FRONT_MATTER_CHARS = 32_000;
const FRONT_MATTER = /^---[ \t]*\n(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)/s;

const invalid = (why: string): CordonError => new CordonError('INVALID_ARGUMENT', why);

/** A name is also a folder's name. */
export function checkName(name: string): string {
  if (NAME.test(name)) return name;
  throw invalid(`${JSON.stringify(name)} cannot name a skill. Use up to 64 letters, digits and hyphens.`);
}

function fieldsOf(yaml: string): Record<string, unknown> {
  if (yaml.length > MAX_FRONT_MATTER_CHARS)
    throw invalid('Its front matter is too long. Move the detail into the body.');
  const parse = (text: string) => parseDocument(text, { schema: 'failsafe', uniqueKeys: false, logLevel: 'error' });
  let document = parse(yaml);
  const [problem] = document.errors;
  // Many published descriptions have an unquoted colon, which the tools that they were written for accept.
  if (problem)
    document = parse(
      yaml.replace(/^([\w-]+): +([^\s>|].*)$/gm, (line, key, value) =>
        parse(line).errors.length > 0 ? `${key}: |-\n  ${value}` : line,
      ),
    );
  if (document.errors.length > 0)
    throw invalid(`Its front matter is not valid YAML: ${problem?.message.split('\n')[0]}`);
  return Object(document.toJS());
}

function namesIn(value: unknown): string[] {
  const names = [value ?? []].flat().map((each): unknown => (typeof each === 'string' ? each : Object(each).name));
  return names.filter((name): name is string => typeof name === 'string' && /^\w{1,64}$/.test(name));
}

/** `fallbackName` serves when the file names none, or has a title where the name should be. */
export function parseManifest(bytes: Buffer, fallbackName: string): SkillManifest {
  const text = plainText(bytes);
  if (text === undefined) throw invalid('It is not text. Save it as UTF-8.');
  const yaml = FRONT_MATTER.exec(text.trimStart())?.[1];
  if (yaml === undefined)
    throw invalid('It must start with front matter: a line ---, then name: and description:, then ---.');
  const { name, description, platforms, required_environment_variables } = fieldsOf(yaml.replaceAll('\u00a0', ' '));
  if (typeof description !== 'string' || !description.trim()) {
    throw invalid('Its front matter has no description. Add one that says what it does and when to use it.');
  }
  return {
    name: checkName(typeof name === 'string' && NAME.test(name.trim()) ? name.trim() : fallbackName).normalize(),
    description: clipLine(description.replace(/[\s\p{Cc}\u{e0000}-\u{e007f}]+/gu, ' ').trim(), MAX_DESCRIPTION_CHARS),
    platforms: namesIn(platforms),
    variables: namesIn(required_environment_variables),
  };
}
