import { expect, onTestFinished, test } from 'vitest';
import { TARGETS, worldOn } from '../../../sandbox/processes/targets.ts';
import { describeWith } from '../../../support/needs.ts';
import { terminal } from '../../../support/terminal.ts';
import { CLI, world } from '../../../support/world.ts';

const open = ({ workspace, env }, ...args) =>
  terminal([process.execPath, CLI, 'exec', ...args], { cwd: workspace, env, columns: 100, rows: 30 });

for (const target of TARGETS.slice(1)) {
  describeWith(['tmux', ...target.needs], `exec -t on ${target.name}`, () => {
    test('keys, size, resizing and Ctrl-C reach the command', async () => {
      const here = worldOn(target);
      onTestFinished(here.remove);
      const script = `trap 'stty size' WINCH; trap 'exit 9' INT; stty -icanon -echo; stty size; echo "key $(head -c 1)"; while :; do sleep 0.1; done`;
      const screen = await open(here, '-t', script);
      await screen.waitFor('30 100');
      await screen.type('k');
      await screen.waitFor('key k');
      await screen.resize(90, 20);
      await screen.waitFor('20 90');
      await screen.press('C-c');
      expect([await screen.exited(), screen.restored()]).toEqual([9, true]);
    });
  });
}

describeWith(['tmux'], 'exec -t', () => {
  test('an approval comes first, and a timeout leaves the terminal usable', async () => {
    const here = world({ config: { approvals: { mode: 'manual' } }, files: { 'old/a': '' } });
    const screen = await open(
      here,
      '-t',
      '--timeout',
      '1',
      String.raw`rm -rf old; printf '\033[?1049h\033[?25l'; sleep 600`,
    );
    await screen.waitFor('Allow?');
    await screen.enter('o');
    expect([await screen.exited(), screen.restored()]).toEqual([124, true]);
    expect(await screen.text()).toMatch(/Allow\?.*\ncordon: Timed out/s);
  });

  test('a detached command is approved on the terminal that started it', async () => {
    const here = world({ config: { approvals: { mode: 'manual' } }, files: { 'old/a': '' } });
    const screen = await open(here, '--detach', '--session', 'tidy', 'rm -rf old; ls old');
    await screen.waitFor('Allow?');
    await screen.enter('o');
    expect(await screen.exited()).toBe(0);
    expect((await here.cordon(['wait', 'tidy'])).exitCode).toBe(2);
    await here.cordon(['stop', 'tidy']);
  });
});

test('exec -t takes piped input too', async () => {
  const { stdout, exitCode } = await world().cordon(['exec', '-t', 'test -t 0 && wc -l'], { input: 'a\nb\n' });
  expect([stdout, exitCode]).toEqual(['a\r\nb\r\n2\r\n', 0]);
});
