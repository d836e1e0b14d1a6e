import { existsSync, readdirSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { call } from '../../../support/agent-task.ts';
import { modelServer } from '../../../support/model-server.ts';
import { describeWith } from '../../../support/needs.ts';
import { auditOf } from '../../../support/sandbox.ts';
import { quote, terminal } from '../../../support/terminal.ts';
import { CLI, world } from '../../../support/world.ts';

const PATIENCE = { timeout: 60_000 };
const echo = ({ last }) => `Heard ${JSON.stringify(last.content)}.`;

async function chatWith(script, files = {}) {
  const server = await modelServer(script);
  const project = world({ config: { ...server.config(), approvals: { mode: 'manual' } }, files });
  async function open(...args) {
    const start = `echo earlier output; echo $$ > ../pid; exec ${quote(process.execPath, CLI, ...args)}`;
    const screen = await terminal(start, { cwd: project.workspace, env: project.env, columns: 100, rows: 30 });
    await screen.waitFor('Ctrl-D leaves');
    const idle = () =>
      vi.waitFor(async () => expect(await screen.screen()).not.toContain('s · Ctrl-C stops'), PATIENCE);
    return { ...screen, idle };
  }
  return { server, project, open, pid: () => Number(project.read('../pid')) };
}

test.each([
  { args: [], says: 'The chat needs a terminal' },
  { args: ['--backend', 'local'], says: 'The chat needs a terminal' },
  { args: ['--resume', 'abc'], says: 'The chat needs a terminal' },
  { args: ['-p', 'default', 'exce'], says: 'Did you mean exec?' },
])('cordon $args without a terminal: $says', async ({ args, says }) => {
  expect(await world().cordon(args)).toMatchObject({
    exitCode: 125,
    stdout: '',
    stderr: expect.stringContaining(says),
  });
});

test('--help is still about the whole program', async () => {
  expect((await world().cordon(['--help'])).stdout).toContain('exec');
});

describeWith(['tmux'], 'the chat', () => {
  test('says how to get a model', async () => {
    const { workspace: cwd, env } = world();
    const screen = await terminal([process.execPath, CLI], { cwd, env });
    expect(await screen.exited()).toBe(125);
    expect(await screen.text()).toContain('cordon setup');
  });

  test('streams answers, output and diffs as text, survives a resize, and leaves the terminal as it was', async () => {
    let finish = () => {};
    const afterText = new Promise((resolve) => {
      finish = resolve;
    });
    const { project, open } = await chatWith(
      [
        call('terminal', {
          command: "printf 'li%s\\033[2J\\033[3J\\n' ve; until [ -e go ]; do sleep 0.1; done; exit 3",
        }),
        call('patch', { path: 'a.txt', old_string: 'two', new_string: 'three' }),
        { text: 'All done \x1b[2J\x1b[3J', afterText },
      ],
      { 'a.txt': 'one\ntwo\n' },
    );
    const screen = await open();
    await screen.enter('fix it');
    await screen.waitFor('│ live');
    project.write('go', '');
    expect(await screen.waitFor('All done \\e[2J')).toMatch(/│ exit 3.*│ -two\n {2}│ \+three/s);
    finish();
    await screen.idle();

    await screen.type('a draft');
    await screen.waitFor('a draft');
    await screen.resize(50, 20);
    await vi.waitFor(
      async () => expect((await screen.text()).match(/─+/g)).toEqual(Array(2).fill('─'.repeat(49))),
      PATIENCE,
    );
    await screen.press('C-c', 'C-c');
    await screen.waitFor('To leave, press Ctrl-D');
    await screen.press('C-d');
    expect(await screen.exited()).toBe(0);
    expect(screen.restored()).toBe(true);
    expect(await screen.text()).toMatch(/^earlier output\n[^─]*cordon --resume \w{12}$/);
  });

  test('takes several lines, a paste, history and completion', async () => {
    const { server, open } = await chatWith(echo);
    const screen = await open();
    const long = `${'line $& costs $1\n'.repeat(20)}end`;
    await screen.paste(long);
    await screen.enter();
    await screen.waitFor('Heard');
    await screen.type('one\ntwo ');
    await screen.paste('all:\n\tmake');
    await screen.enter();
    await screen.waitFor('Heard', 2);
    await screen.type('/us');
    await screen.waitFor('show the tokens used');
    await screen.press('Tab', 'Enter');
    await screen.waitFor(/main +scripted +2 /);
    await screen.enter('/exit');
    await screen.exited();

    const again = await open();
    await again.press('Up');
    await again.waitFor('make');
    await again.press('Enter');
    await again.waitFor('Heard');
    const short = 'one\ntwo all:\n\tmake';
    expect(server.requests.map(({ last }) => last.content)).toEqual([long, short, short]);
  });

  test('keys typed ahead, a bare Enter and a paste approve nothing', async () => {
    let proceed = () => {};
    const held = new Promise((resolve) => {
      proceed = () => resolve(call('terminal', { command: 'rm -rf old' }));
    });
    const { project, open } = await chatWith([() => held, call('terminal', { command: 'rm -rf new' }), 'Finished.'], {
      'old/a': '',
      'new/a': '',
    });
    const screen = await open();
    await screen.enter('tidy');
    await screen.type('always');
    await screen.waitFor('always');
    proceed();
    await screen.waitFor('Allow?');
    await screen.enter();
    await screen.paste('o');
    await screen.enter();
    await screen.enter('d');
    await screen.waitFor(/\| rm -rf new.*Allow\?/s);
    await screen.enter('o');
    await screen.waitFor(/Finished\..*\n always/s);
    expect(['old', 'new'].map((name) => existsSync(project.path(name)))).toEqual([true, false]);
  });

  test('Ctrl-C stops a command, a prompt or an answer, and only the loss of the terminal closes the sandbox', async () => {
    const { server, project, open } = await chatWith(
      [
        call('terminal', { command: 'echo sleeping; sleep 300' }),
        call('terminal', { command: 'rm -rf old' }),
        { text: 'Half an ans', afterText: 'stall' },
        'Still here.',
        call('terminal', { command: 'echo waiting; sleep 300' }),
      ],
      { 'old/a': '' },
    );
    const screen = await open();
    for (const [index, shown] of ['│ sleeping', 'Allow?', 'Half an ans'].entries()) {
      await screen.enter('go');
      await screen.waitFor(shown);
      await screen.press('C-c');
      await screen.waitFor('Stopped.', index + 1);
    }
    await screen.enter('well?');
    await screen.waitFor('Still here.');
    expect(server.rejections).toEqual([]);
    expect(existsSync(project.path('old/a'))).toBe(true);

    await screen.enter('go');
    await screen.waitFor('│ waiting');
    await screen.close();
    await vi.waitFor(() => {
      const last = auditOf(project).find(({ command }) => command?.includes('waiting'));
      expect(last.status).toBe('cancelled');
      expect(readdirSync(project.path('~/.cordon/sandboxes'))).toEqual([]);
    }, PATIENCE);
  });

  test('resumes after a kill in the middle of a tool call, and does not run it again', async () => {
    const command = 'echo ran >> count; echo waiting; sleep 300';
    const { server, project, open, pid } = await chatWith([call('terminal', { command }), 'Checked.']);
    const screen = await open();
    await screen.enter('the long job');
    await screen.waitFor('│ waiting');
    process.kill(pid(), 'SIGKILL');
    await screen.exited();

    const resumed = await open('--resume');
    await resumed.waitFor(/› the long job.*terminal echo ran.*outcome is unknown/s);
    await resumed.enter('go on');
    await resumed.waitFor('Checked.');
    expect(server.requests[1].messages.at(-2).content).toContain('outcome is unknown');
    expect(project.read('count')).toBe('ran\n');
  });
});
