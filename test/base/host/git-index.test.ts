import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { indexMayName } from '../../../src/base/host/host-machine.ts';
import { world } from '../../support/world.ts';

const TRACKED = ['.env.test', 'api/.env', 'secrets/a', 'é/.env'];

function project() {
  const made = world({ files: Object.fromEntries([...TRACKED, '.env.local'].map((name) => [name, 'x'])) });
  made.git('add', ...TRACKED);
  made.git('commit', '-qm', 'first');
  return made;
}

test.each([
  { form: 'a plain index', steps: [], isReadable: true },
  { form: 'version 3', steps: [['update-index', '--skip-worktree', '.env.test']], isReadable: true },
  { form: 'version 4', steps: [['update-index', '--index-version', '4']], isReadable: false },
  { form: 'a split index', steps: [['update-index', '--split-index']], isReadable: false },
  { form: 'a sparse index', steps: [['sparse-checkout', 'set', '--cone', '--sparse-index', 'api']], isReadable: false },
])('with $form, nothing that git tracks is taken for untracked', ({ steps, isReadable }) => {
  const { git, workspace } = project();
  for (const step of steps) git(...step);
  for (const name of [...TRACKED, 'secrets']) expect(indexMayName(workspace, [name]), name).toBe(true);
  expect(indexMayName(workspace, ['.env.local'])).toBe(!isReadable);
});

test('a repository with no index tracks nothing, and one whose git folder is elsewhere is left to git', () => {
  const { workspace, path, write } = world();
  expect(indexMayName(workspace, ['.env'])).toBe(false);
  rmSync(path('.git'), { recursive: true });
  expect(indexMayName(workspace, ['.env'])).toBe(true);
  write('.git', 'gitdir: ../elsewhere');
  expect(indexMayName(workspace, ['.env'])).toBe(true);
});
