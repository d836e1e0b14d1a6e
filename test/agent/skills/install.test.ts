import { existsSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { parseGitSource, withoutLogin } from '../../../src/agent/skills/git-source.ts';
import { installSkills } from '../../../src/agent/skills/install.ts';
import { SkillLibrary } from '../../../src/agent/skills/library.ts';
import { openStore } from '../../../src/base/store/store.ts';
import { commitAll } from '../../support/agent-task.ts';
import { skillText } from '../../support/personal-agent.ts';
import { world } from '../../support/world.ts';

function setUp(files) {
  const project = world({ files });
  const store = openStore(project.path('~/.cordon'));
  onTestFinished(() => store.close());
  const library = new SkillLibrary(store, project.path('~/.cordon'));
  const install = (source, options = {}) => installSkills(library, source, { env: project.env, ...options });
  return { project, library, install, url: `file://${project.workspace}` };
}

test('from a git URL, no hook or filter runs and no link is followed out', async () => {
  const { project, install, url, library } = setUp({
    '.claude/skills/a/SKILL.md': skillText('a'),
    '.gitattributes': '* filter=mark\n',
    'shared.md': 'Shared',
    '~/private/SKILL.md': skillText('private'),
    'b/other': '',
  });
  const marker = `#!/bin/sh\ntouch ${project.path('~/ran')}\n`;
  project.write('.claude/skills/a/run.sh', marker, { mode: 0o755 });
  project.write('hooks/post-checkout', marker, { mode: 0o755 });
  for (const [link, target] of [
    ['.claude/skills/a/shared.md', '../../../shared.md'],
    ['.claude/skills/a/leak', project.path('~/private/SKILL.md')],
    ['.claude/skills/a/git', '../../../.git/config'],
    ['.claude/skills/a/loop', '.'],
    ['b/SKILL.md', project.path('~/private/SKILL.md')],
    ['c', project.path('~/private')],
  ]) {
    symlinkSync(target, project.path(link));
  }
  commitAll(project);
  project.git('config', '--global', 'core.hooksPath', 'hooks');
  project.git('config', '--global', 'filter.mark.smudge', project.path('hooks/post-checkout'));

  const { skills, problems } = await install(url);
  expect(skills).toMatchObject([{ name: 'a', version: 1 }]);
  expect(problems.map(({ path }) => path.replace('.claude/skills/', ''))).toEqual(['b', 'a/git', 'a/leak', 'a/loop']);
  expect(readdirSync(project.path('~/.cordon/skills/a'))).toEqual(['SKILL.md', 'run.sh', 'shared.md']);
  expect(project.read('~/.cordon/skills/a/shared.md')).toBe('Shared');
  expect(statSync(project.path('~/.cordon/skills/a/run.sh')).mode & 0o100).toBe(0o100);
  expect(library.versions.history('a')[0].note).toBe(
    `installed from ${url}#${project.git('rev-parse', 'HEAD').trim()}`,
  );
  expect(existsSync(project.path('~/ran'))).toBe(false);
  // A plain clone does run them, so the check above can fail.
  project.git('clone', '-q', url, project.path('~/plain'));
  expect(existsSync(project.path('~/ran'))).toBe(true);
});

test('a ref and names choose, and a taken name stops the whole install', async () => {
  const { project, install, url, library } = setUp({
    'a/SKILL.md': skillText('a', 'One'),
    'a/old': '',
    'a/turns/file': '',
    'b/SKILL.md': skillText('b'),
  });
  commitAll(project);
  project.git('tag', 'v1');
  project.write('a/SKILL.md', skillText('a', 'Two'));
  project.git('rm', '-q', 'a/old', 'a/turns/file');
  project.write('a/turns', 'A file now');
  commitAll(project);
  await install(`${url}#v1`, { names: ['a'] });
  await expect(install(url)).rejects.toThrow('another version of a');
  expect([library.find('b'), project.read('~/.cordon/skills/a/SKILL.md')]).toEqual([undefined, skillText('a', 'One')]);
  await install(project.workspace, { replace: true });
  expect(readdirSync(project.path('~/.cordon/skills/a'))).toEqual(['SKILL.md', 'turns']);
  expect((await install(url)).skills).toMatchObject([
    { version: 2, changed: false },
    { version: 1, changed: false },
  ]);

  await expect(install(url, { names: ['z'] })).rejects.toThrow('It has: a, b');
  await expect(install(`${url}#nope`)).rejects.toThrow('Cannot fetch nope');
  await expect(install(`${url}#--all`)).rejects.toThrow('not a branch');
  await expect(install('no-such-folder')).rejects.toThrow('neither a folder nor a git URL');
  project.write('~/big/SKILL.md', skillText('big'));
  project.write('~/big/data', Buffer.alloc(33 * 2 ** 20));
  await expect(install(project.path('~/big'))).rejects.toThrow('32 MiB');
});

test.each([
  ['git@host.example:a/b.git#v1', { url: 'git@host.example:a/b.git', ref: 'v1' }],
  [
    'https://host.example/a/b/tree/main/skills/pdf/',
    { url: 'https://host.example/a/b', ref: 'main', path: 'skills/pdf' },
  ],
  ['https://host.example/a/b/-/blob/v2/x/SKILL.md', { url: 'https://host.example/a/b', ref: 'v2', path: 'x' }],
  ['ext::true', undefined],
])('the source %s', (written, expected) => {
  expect(parseGitSource(written)).toEqual(expected);
});

test('a login in a URL is never shown or stored', () => {
  expect(withoutLogin('of https://me:p@ss@host.example/a')).toBe('of https://host.example/a');
});

test('cordon skills installs, lists, removes and restores', async () => {
  const project = world({ files: { 'ship/SKILL.md': skillText('ship'), '~/.cordon/skills/bad/SKILL.md': '' } });
  const skills = (...args) => project.cordon(['skills', ...args]);
  expect((await skills('install', 'ship')).stdout).toBe('Installed  ship  version 1\n');
  const { stdout, stderr } = await skills();
  expect(stdout).toMatch(/\ncodex +shipped .*\nopencode +shipped .*\nship +installed +1 +0 +About ship\n$/);
  expect(stderr).toContain('bad does not load');
  expect((await skills('remove', 'ship')).stdout).toContain('cordon skills restore ship 1');
  expect(existsSync(project.path('~/.cordon/skills/ship'))).toBe(false);
  await skills('restore', 'ship', '1');
  expect(project.read('~/.cordon/skills/ship/SKILL.md')).toBe(skillText('ship'));
  expect((await skills('history', 'ship')).stdout).toMatch(/installed from .*\n.*removed\n.*restored version 1\n$/);
});
