import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import type { Environment } from '../../base/environment.ts';
import { CordonError, messageOf } from '../../base/errors.ts';
import { discover, type FoundSkill, type SkillProblem } from './discover.ts';
import { followLink, listingOf, readFolder, type SkillFiles } from './folder.ts';
import { checkOut, parseGitSource, withoutLogin } from './git-source.ts';
import type { SkillLibrary } from './library.ts';
import { MANIFEST } from './manifest.ts';

type InstallOptions = {
  /** Of the skills in the source. Empty means all. */
  names?: readonly string[];
  replace?: boolean | undefined;
  env: Environment;
  /** Git is not taken from it. */
  workspace?: string;
  signal?: AbortSignal;
};

type Installed = {
  skills: { name: string; description: string; version: number; changed: boolean }[];
  /** Paths are within the source. */
  problems: SkillProblem[];
};

/** `bounds` is a real path that no link may leave, and `root` the folder in it to search. */
type Source = { root: string; bounds: string; origin: string; rootName: string };

/** From a folder or a git URL. Nothing is installed if a name is missing or taken. */
export async function installSkills(
  library: SkillLibrary,
  written: string,
  options: InstallOptions,
): Promise<Installed> {
  const remote = parseGitSource(written);
  if (!remote) {
    const path = resolve(basename(written) === MANIFEST ? dirname(written) : written);
    const found = followLink(path, undefined);
    if (!found?.stats.isDirectory()) {
      throw new CordonError(
        'NOT_FOUND',
        `${written} is neither a folder nor a git URL. Name a folder with a ${MANIFEST} in or below it.`,
      );
    }
    return installFrom(
      library,
      { root: found.real, bounds: found.real, origin: path, rootName: basename(path) },
      options,
    );
  }
  const bounds = realpathSync(mkdtempSync(join(tmpdir(), 'cordon-skill-')));
  try {
    const commit = await checkOut(remote, bounds, options.env, options.signal, options.workspace);
    const origin = `${withoutLogin(remote.url)}#${commit}`;
    const rootName = basename(remote.path || remote.url, '.git');
    return installFrom(library, { root: join(bounds, remote.path ?? ''), bounds, origin, rootName }, options);
  } finally {
    rmSync(bounds, { recursive: true, force: true });
  }
}

function choose(
  found: readonly FoundSkill[],
  names: readonly string[],
  origin: string,
  problems: SkillProblem[],
): FoundSkill[] {
  const byName = new Map<string, FoundSkill>();
  for (const skill of found) {
    if (byName.has(skill.name))
      problems.push({ path: skill.folder, why: `Another skill here is named ${skill.name}.` });
    else byName.set(skill.name, skill);
  }
  const missing = names.filter((name) => !byName.has(name));
  if (missing.length > 0 && byName.size > 0) {
    throw new CordonError(
      'NOT_FOUND',
      `${origin} has no skill ${missing.join(', ')}. It has: ${[...byName.keys()].join(', ')}.`,
    );
  }
  return [...byName.values()].filter(({ name }) => names.length === 0 || names.includes(name));
}

/** A skill's files. What is left out goes into `problems`; so does the whole skill, if it cannot be read. */
export function filesToCopy(
  { folder }: FoundSkill,
  bounds: string | undefined,
  problems: SkillProblem[],
): SkillFiles | undefined {
  try {
    const { files, skipped } = readFolder(folder, bounds);
    const why = 'It is a link that leads outside or nowhere, or a special file.';
    problems.push(...skipped.map((path) => ({ path: join(folder, path), why })));
    return files;
  } catch (error) {
    problems.push({ path: folder, why: messageOf(error) });
    return undefined;
  }
}

function installFrom(
  library: SkillLibrary,
  { root, origin, ...source }: Source,
  { names = [], replace }: InstallOptions,
): Installed {
  const { found, problems: all } = discover(root, source);
  const existing = new Map(library.scan().skills.map((skill) => [skill.name, skill]));
  const plans = choose(found, names, origin, all).flatMap((skill) => {
    const { name, description } = skill;
    const [after, current] = [filesToCopy(skill, source.bounds, all), existing.get(name)];
    if (!after) return [];
    const change = { name, before: library.filesOf(current), after, note: `installed from ${origin}` };
    library.folderFor(change, current);
    return { change, current, description, changed: listingOf(change.before) !== listingOf(after) };
  });
  const problems = all.map(({ path, why }) => ({ path: relative(source.bounds, path) || '.', why }));
  if (plans.length === 0) {
    const why =
      problems.map(({ path, why }) => `\n${path}: ${why}`).join('') || ` A skill is a folder with a ${MANIFEST}.`;
    throw new CordonError('NOT_FOUND', `${origin} has no skill that loads.${why}`);
  }
  const taken = plans.filter(({ current, changed }) => current && changed).map(({ change }) => change.name);
  if (taken.length > 0 && !replace) {
    throw new CordonError(
      'CONFLICT',
      `Nothing was installed: you have another version of ${taken.join(', ')}. Add --replace, or name the skills to install.`,
    );
  }
  const skills = plans.map(({ change, current, description, changed }) => ({
    name: change.name,
    description,
    version: library.save(change, current),
    changed,
  }));
  return { skills, problems };
}
