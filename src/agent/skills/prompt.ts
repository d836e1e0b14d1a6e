import type { Skill } from './library.ts';

const MAX_DESCRIBED_CHARS = 16_000;
const MAX_NAMED_CHARS = 4000;

/** Names and descriptions only. Past the room for them come bare names, and then a count. */
export function skillsSection(skills: readonly Skill[]): string {
  if (skills.length === 0) return '';
  const lines: string[] = [];
  const names: string[] = [];
  let [described, named] = [0, 0];
  for (const { name, description, platforms } of skills) {
    const line = `- ${name}${platforms.length > 0 ? ` (${platforms.join(', ')})` : ''}: ${description}`;
    described += line.length;
    if (described > MAX_DESCRIBED_CHARS) named += name.length + 2;
    if (described <= MAX_DESCRIBED_CHARS) lines.push(line);
    else if (named <= MAX_NAMED_CHARS) names.push(name);
  }
  const unnamed = skills.length - lines.length - names.length;
  return [
    '# Skills',
    'Each is a procedure that the user keeps. When one fits the task, load it with skill_view first, and follow it.',
    ...lines,
    ...(names.length > 0
      ? [`Described by skills_list: ${names.join(', ')}${unnamed > 0 ? `, and ${unnamed} more` : ''}.`]
      : []),
  ].join('\n');
}
