import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { messageOf } from '../../base/errors.ts';
import { followLink, IGNORED } from './folder.ts';
import { MANIFEST, parseManifest, type SkillManifest } from './manifest.ts';

/** `category` is the folders between the root and the skill's own. */
export type FoundSkill = SkillManifest & { folder: string; category: string };
export type SkillProblem = { path: string; why: string };

type Options = {
  /** For a stranger's files: a real path that no link may leave. Hidden folders, such as `.claude`, are then searched too. */
  bounds?: string;
  /** What a skill at the very top is called if it names nothing. */
  rootName?: string;
};

const MAX_DEPTH = 6;
const MAX_MANIFEST_BYTES = 1024 * 1024;

/** Every folder under `root` that has a SKILL.md, the shallowest first. A broken one spoils no other. */
export function discover(
  root: string,
  { bounds, rootName }: Options = {},
): { found: FoundSkill[]; problems: SkillProblem[] } {
  const found: FoundSkill[] = [];
  const problems: SkillProblem[] = [];
  const seen = new Set<string>();
  const queue = [''];

  function load(path: string): FoundSkill {
    const folder = join(root, path);
    const file = followLink(join(folder, MANIFEST), bounds ?? realpathSync(folder));
    if (!file?.stats.isFile()) throw new Error(`Its ${MANIFEST} is not a file, or is a link that leads outside.`);
    if (file.stats.size > MAX_MANIFEST_BYTES) throw new Error('It is over 1 MiB. Move the detail into references/.');
    const manifest = parseManifest(readFileSync(file.real), (!path && rootName) || basename(folder));
    return { ...manifest, folder, category: dirname(path).replace(/^\.$/, '') };
  }

  function visit(path: string): void {
    const target = followLink(join(root, path), bounds);
    if (!target?.stats.isDirectory() || seen.has(target.real)) return;
    seen.add(target.real);
    const entries = readdirSync(target.real, { withFileTypes: true });
    if (entries.some(({ name }) => name === MANIFEST)) found.push(load(path));
    else if (path.split('/').length < MAX_DEPTH) {
      const names = entries.filter((entry) => !entry.isFile()).map(({ name }) => name);
      const searched = names.filter((name) => !IGNORED.has(name) && (bounds || !name.startsWith('.')));
      queue.push(...searched.sort().map((name) => join(path, name)));
    }
  }

  for (const path of queue) {
    try {
      visit(path);
    } catch (error) {
      problems.push({ path: join(root, path), why: messageOf(error) });
    }
  }
  return { found, problems };
}
