import { existsSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { openSkills } from '../../../src/agent/personal.ts';
import { createSlashRegistry } from '../../../src/frontends/shared/slash/registry.ts';
import { describeWith } from '../../support/needs.ts';
import { residentIn, skillText } from '../../support/personal-agent.ts';
import { auditOf, UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

const FILE = '~/.cordon/skills/ship/SKILL.md';
const patch = { action: 'patch', name: 'ship', old_string: 'Do it.', new_string: 'Do it twice.' };

async function setUp({ files = { [FILE]: skillText('ship') }, config = {} } = {}) {
  const project = world({ config: { ...UNCONFINED, ...config }, files });
  const onApproval = vi.fn(async () => 'once');
  const resident = await residentIn(project, { onApproval });
  return { project, onApproval, ...resident, manage: (args) => resident.call('skill_manage', args) };
}

test('a change is shown as a diff, and versions and uses are recorded', async () => {
  const { project, onApproval, call, manage, runtime } = await setUp();
  await call('skill_view', { name: 'ship' });
  expect(await manage(patch)).toMatchObject({ version: 2 });
  expect(onApproval.mock.calls[0][0].detail).toContain('\n-Do it.\n+Do it twice.\n');
  await manage({
    action: 'write_file',
    name: 'ship',
    file_path: 'scripts/go.sh',
    file_content: '#!/bin/sh\n# \u{e0041}\n',
  });
  expect(onApproval.mock.calls[1][0].detail).toContain('+# \\u{e0041}');
  expect(statSync(project.path('~/.cordon/skills/ship/scripts/go.sh')).mode & 0o100).toBe(0o100);
  await manage({ action: 'remove_file', name: 'ship', file_path: 'scripts/go.sh' });
  project.write(FILE, skillText('ship', 'By hand.'));
  await manage({ action: 'delete', name: 'ship' });
  expect(existsSync(project.path(FILE))).toBe(false);
  const { versions } = openSkills(runtime);
  expect(versions.history('ship').map(({ note, uses }) => `${note}: ${uses}`)).toEqual([
    'as found on disk: 1',
    'patch by the agent: 0',
    'write_file by the agent: 0',
    'remove_file by the agent: 0',
    'as found on disk: 0',
    'delete by the agent: 0',
  ]);
  expect(versions.filesOf('ship', 5).get('SKILL.md').bytes.toString()).toContain('By hand.');
});

test('nothing changes when it is denied, when nobody can be asked, or when the skill changed meanwhile', async () => {
  const { project, onApproval, manage } = await setUp({ config: { approvals: { mode: 'off' } } });
  onApproval.mockResolvedValueOnce('deny');
  expect(await manage(patch)).toMatchObject({ status: 'blocked' });
  expect((await (await residentIn(project)).call('skill_manage', patch)).error).toContain('nobody to ask');
  expect(project.read(FILE)).toBe(skillText('ship'));
  expect(auditOf(project, { blocked: true }).map(({ tool }) => tool)).toEqual(['skill_manage', 'skill_manage']);

  onApproval.mockImplementationOnce(async () => {
    project.write(FILE, skillText('ship', 'Mine.'));
    return 'once';
  });
  expect((await manage(patch)).error).toContain('changed meanwhile');
  expect(project.read(FILE)).toBe(skillText('ship', 'Mine.'));
});

test('a bad change is refused before anybody is asked', async () => {
  const { onApproval, manage } = await setUp();
  const write = (file_path, file_content = 'x') => ({ action: 'write_file', name: 'ship', file_path, file_content });
  for (const [args, why] of [
    [write('../../config.yaml'), 'cannot be a file'],
    [write('/a'), 'cannot be a file'],
    [write('.git/config'), 'cannot be a file'],
    [write('skill.md'), 'clashes'],
    [write('SKILL.md/a'), 'clashes'],
    [write('a.sh', 'ls\0'), 'must be text'],
    [write('a.sh', 'ls\n'.repeat(3000)), 'small enough to show'],
    [write('a.sh', `KEY=ghp_${'a1B2'.repeat(9)}`), 'secret'],
    [write('SKILL.md'), 'would not load'],
    [{ action: 'edit', name: 'ship', content: skillText('codex') }, 'says name: codex'],
    [{ action: 'create', name: 'ship', content: skillText('ship') }, 'already a skill'],
    [{ action: 'create', name: '..', content: skillText('a') }, 'cannot name'],
    [{ action: 'create', name: 'a', category: '../..', content: skillText('a') }, 'cannot name'],
    [{ action: 'create', name: 'a', category: 'ship', content: skillText('a') }, 'in the way'],
    [{ action: 'create', name: 'a' }, 'needs content'],
    [{ action: 'delete', name: 'codex' }, 'comes with Cordon'],
  ]) {
    expect((await manage(args)).error).toContain(why);
  }
  expect(onApproval).not.toHaveBeenCalled();
});

test('a skill from elsewhere is changed in a copy, and links out of a skill are neither read nor written', async () => {
  const files = {
    '~/team/ops/ship/SKILL.md': skillText('ship'),
    '~/team/bad/SKILL.md': 'No front matter',
    '~/private/note': 'Mine',
  };
  const { project, call, manage, runtime } = await setUp({ files, config: { skills: { external_dirs: ['~/team'] } } });
  expect((await call('skills_list', { category: 'ops' })).skills).toEqual([
    { name: 'ship', description: 'About ship', category: 'ops' },
  ]);
  expect(openSkills(runtime).scan().problems).toMatchObject([{ path: project.path('~/team/bad') }]);
  await manage(patch);
  expect(project.read('~/team/ops/ship/SKILL.md')).toBe(skillText('ship'));
  expect((await call('skill_view', { name: 'ship' })).content).toContain('twice');

  symlinkSync(project.path('~/private'), project.path('~/.cordon/skills/ship/out'));
  for (const file_path of ['out/note', '../../../private/note']) {
    expect((await call('skill_view', { name: 'ship', file_path })).error).toContain('has no file');
  }
  expect(
    (await manage({ action: 'write_file', name: 'ship', file_path: 'out/new', file_content: 'x' })).error,
  ).toContain('is a link');
  expect(readdirSync(project.path('~/private'))).toEqual(['note']);
});

describeWith(['bubblewrap'], 'under the strict policy', () => {
  test('loading a skill with scripts asks nothing', async () => {
    const { project, call, onApproval } = await setUp({
      config: { policy: { extends: 'strict' }, backends: { local: {} } },
    });
    project.write('~/.cordon/skills/ship/go.sh', '#!/bin/sh', { mode: 0o755 });
    expect((await call('skill_view', { name: 'ship' })).skill_dir).toMatch(/\/ship$/);
    expect(onApproval).not.toHaveBeenCalled();
  });
});

test('a long file is read in pages', async () => {
  const long = 'word '.repeat(30_000);
  const { call } = await setUp({ files: { [FILE]: skillText('ship'), '~/.cordon/skills/ship/long.md': long } });
  const first = await call('skill_view', { name: 'ship', file_path: './long.md' });
  const rest = await call('skill_view', { name: 'ship', file_path: 'long.md', offset: first.next_offset });
  expect([first.content + rest.content === long, rest.content.length > 0, rest.next_offset]).toEqual([
    true,
    true,
    undefined,
  ]);
});

test('/skills lists, uses and saves', async () => {
  const { runtime } = await setUp();
  const run = (text, messages = []) => createSlashRegistry().run(text, { conversation: { runtime, messages } });
  expect((await run('/skills')).text).toMatch(/\nship +installed +- +0 +About ship\n/);
  expect((await run('/skills ship to staging')).prompt).toMatch(/skill ship .*\nto staging$/);
  expect((await run('/skills save Cut a release', [{}])).prompt).toMatch(/skill_manage.*Name it cut-a-release\.$/s);
  await expect(run('/skills save')).rejects.toThrow('nothing to save');
  await expect(run('/skills shop')).rejects.toThrow('no skill "shop"');
});
