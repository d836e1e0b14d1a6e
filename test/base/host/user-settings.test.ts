import { expect, test } from 'vitest';
import { gitIdentity, refuseHomeAsWorkspace, withoutNpmTokens } from '../../../src/base/host/user-settings.ts';
import { world } from '../../support/world.ts';

test.each([
  ['registry=https://npm.example/', 'registry=https://npm.example/\n'],
  ['\ufeff@a:registry = https://npm.example/\r\n_auth=x\r\n', '@a:registry = https://npm.example/\n'],
  ['always-auth=true\nauth-type=web', 'auth-type=web\n'],
  ['proxy=http://me:p@ss@proxy.example:80/', 'proxy=http://proxy.example:80/\n'],
  ['//npm.example/:_authToken=x', ''],
  ['  "//npm.example/:_authToken" = "x"', ''],
  ['//npm.example/:_password=eA==\r//npm.example/:username=me', ''],
  ['; //npm.example/:_authToken=old', ''],
  ['key="-----BEGIN PRIVATE KEY-----"', ''],
])('npmrc %j', (written, kept) => {
  expect(withoutNpmTokens(written)).toBe(kept);
});

test("the repository's git identity wins over the user's", async () => {
  const w = world();
  w.git('config', 'user.email', 'work@example.com');
  expect(await gitIdentity({ workspace: w.workspace, hostEnv: w.env })).toEqual({
    name: 'Test',
    email: 'work@example.com',
  });
});

test('the home, or anything above it, is refused as a workspace', () => {
  const w = world();
  const check = (workspace) => () => refuseHomeAsWorkspace({ workspace, hostHome: w.home }, 'docker');
  for (const workspace of [w.home, w.root, '/']) expect(check(workspace)).toThrow(/--workspace/);
  expect(check(w.workspace)).not.toThrow();
});
