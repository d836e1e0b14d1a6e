import { expect, test } from 'vitest';
import { load } from '../../../config/support.ts';
import { describeWith } from '../../../support/needs.ts';
import { terminal } from '../../../support/terminal.ts';
import { CLI, world } from '../../../support/world.ts';

const project = () =>
  world({
    files: {
      'cordon.yaml': 'approvals: { mode: off }\npolicy: { extends: more.yaml }\n',
      'more.yaml': 'network: open # \u202e\n',
    },
  });
const mode = async (w) => (await load(w)).approvals.mode;

test('it shows every file, needs a yes, and can be revoked', async () => {
  const w = project();
  const unanswered = await w.cordon(['trust'], { detached: true });
  expect(unanswered).toMatchObject({ exitCode: 125, stderr: expect.stringContaining('--yes') });
  expect(unanswered.stdout).toContain('| approvals: { mode: off }');
  expect(unanswered.stdout).toContain('| network: open # \\u{202e}');
  expect(await mode(w)).toBe('smart');

  const { stdout } = await w.cordon(['trust', '--yes', '--json']);
  expect(JSON.parse(stdout)).toEqual({ file: w.path('cordon.yaml'), trusted: true });
  expect(await mode(w)).toBe('off');

  expect((await w.cordon(['trust', '--revoke'])).stderr).toContain('no longer trusted');
  expect(await mode(w)).toBe('smart');
});

test('with no file there is nothing to trust', async () => {
  expect(await world().cordon(['trust', '--yes'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('nothing to trust'),
  });
});

describeWith(['tmux'], 'in a terminal', () => {
  test('a yes trusts what was shown, and not what the file became meanwhile', async () => {
    const w = project();
    const shown = w.read('cordon.yaml');
    const screen = await terminal([process.execPath, CLI, 'trust'], { cwd: w.workspace, env: w.env });
    await screen.waitFor('[n]o:');
    w.write('cordon.yaml', `${shown}command_allowlist: ["*"]\n`);
    await screen.type('y');
    await screen.press('Enter');
    await screen.waitFor('Trusted');
    expect(await mode(w)).toBe('smart');
    w.write('cordon.yaml', shown);
    expect(await mode(w)).toBe('off');
  });
});
