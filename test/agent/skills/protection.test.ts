import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { skillText } from '../../support/personal-agent.ts';
import { sandboxIn, UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

const FILE = 'kept/ship/SKILL.md';

function linked(links, config, file = FILE) {
  const project = world({ config, files: { [file]: skillText('ship') } });
  for (const [from, to] of Object.entries(links)) {
    mkdirSync(dirname(project.path(from)), { recursive: true });
    symlinkSync(project.path(to), project.path(from));
  }
  return project;
}

test.each([
  { why: 'a linked skill', links: { '~/.cordon/skills/ship': 'kept/ship' } },
  { why: 'a linked skill in a category', links: { '~/.cordon/skills/ops/ship': 'kept/ship' } },
  { why: 'a linked folder of skills', links: { '~/.cordon/skills': 'kept' } },
  { why: 'a link behind a link', links: { '~/.cordon/skills': '~/dots', '~/dots/ship': 'kept/ship' } },
  { why: 'a link in an external folder', links: { '~/shared/ship': 'kept/ship' } },
  { why: 'a skill that is not there yet', links: { '~/.cordon/skills/new': 'new' }, write: 'new/SKILL.md' },
  { why: 'a name with marks in it', links: { '~/.cordon/skills/a': '{a,b} [1]' }, file: '{a,b} [1]/SKILL.md' },
  { why: 'a linked SOUL.md', links: { '~/.cordon/SOUL.md': 'soul.md' }, file: 'soul.md' },
])('$why cannot be written unasked', async ({ links, file = FILE, write = file }) => {
  const project = linked(links, { ...UNCONFINED, skills: { external_dirs: ['~/shared'] } }, file);
  const sandbox = await sandboxIn(project);
  await expect(sandbox.writeFile(write, 'new')).rejects.toThrow('write-skills');
  expect((await sandbox.readFile(file)).toString()).toBe(skillText('ship'));
  await sandbox.writeFile('kept-notes.txt', 'new');
});

describeWith(['bubblewrap'], 'confined', () => {
  test('a script cannot write a linked skill, and a command that was approved can', async () => {
    const project = linked({ '~/.cordon/skills/ship': 'kept/ship' }, {});
    const sandbox = await sandboxIn(project, { onApproval: async () => 'once' });
    const hidden = await sandbox.exec(['node', '-e', `fs.writeFileSync('kept/' + 'ship/SKILL.md', 'new')`]);
    expect(hidden.stderr).toContain('EROFS');
    await sandbox.exec(`echo approved > ${FILE}`);
    expect(project.read(FILE)).toBe('approved\n');
  });
});
