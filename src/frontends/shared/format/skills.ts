import type { SkillProblem } from '../../../agent/skills/discover.ts';
import type { Skill, SkillLibrary } from '../../../agent/skills/library.ts';
import type { SkillVersion } from '../../../agent/skills/versions.ts';
import { shorten, table } from '../../../base/text/format.ts';

type Listed = Pick<Skill, 'name' | 'description' | 'category' | 'source' | 'folder'> & {
  version: number | null;
  uses: number;
};

const DESCRIPTION_CHARS = 70;

export function listSkills(library: SkillLibrary): { skills: Listed[]; problems: SkillProblem[] } {
  const { skills, problems } = library.scan();
  const listed = skills.map(({ name, description, category, source, folder }) => {
    const versions = library.versions.history(name);
    const uses = versions.reduce((sum, version) => sum + version.uses, 0);
    return { name, description, category, source, folder, version: versions.at(-1)?.version ?? null, uses };
  });
  return { skills: listed, problems };
}

export function skillsTable(skills: readonly Listed[]): string {
  const rows = skills.map(({ name, source, version, uses, description }) => [
    name,
    source,
    `${version ?? '-'}`,
    `${uses}`,
    shorten(description, DESCRIPTION_CHARS),
  ]);
  return table([['NAME', 'SOURCE', 'VERSION', 'USES', 'DESCRIPTION'], ...rows]);
}

export function historyTable(versions: readonly SkillVersion[]): string {
  const rows = versions.map(({ version, time, uses, note, conversationId }) => [
    `${version}`,
    time,
    `${uses}`,
    conversationId ?? '-',
    note,
  ]);
  return table([['VERSION', 'TIME', 'USES', 'CONVERSATION', 'NOTE'], ...rows]);
}
