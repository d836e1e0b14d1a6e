import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ShellInput } from '../../../src/sandbox/processes/keyboard.ts';
import { processesOf } from '../../../src/sandbox/processes/processes.ts';
import { describeWith } from '../../support/needs.ts';
import { outputUntil, sharedSandbox, TARGETS } from './targets.ts';

test.each([
  ['a word cut in two', ['ec', 'ho a', '\n']],
  ['a continued line', ['echo \\\n', 'a\n']],
  ['a quote', ["echo 'a\n", "b'\n"]],
  ['a pipe', ['echo a |\n', 'cat\n']],
  ['a loop', ['for a in b; do\n', 'echo\n', 'done\n']],
  ['a heredoc', ['cat <<END\n', 'a\n', 'END\n']],
  ['a comment that ends in a backslash', ['echo # \\\n']],
  ['a line that no more text could mend', ['fi\n']],
])('%s reaches the shell whole', (_, pieces) => {
  const input = new ShellInput(true);
  expect(pieces.map((piece) => input.add(piece).script)).toEqual([
    ...pieces.slice(1).map(() => undefined),
    pieces.join(''),
  ]);
});

test.each([
  'ls x\x7fy\n',
  'ls\x15pwd\n',
  'ca\t\n',
  '\x1b[A\n',
  'ls\x03pwd\n',
  'l\0s\n',
  '!!\n',
  'ls !$\n',
  '^a^b\n',
  `${'a'.repeat(5000)}\n`,
])('a line that a terminal would change is refused: case %#', (line) =>
  expect(() => new ShellInput(true).add(line)).toThrow('Nothing was sent'),
);

test.each(['[ a != b ]\n', '! true\n', 'wait $!\n', 'echo "hi!"\n'])('an ordinary ! is not history: %j', (line) => {
  expect(new ShellInput(true).add(line)).toEqual({ script: line });
});

test('Ctrl-C discards what was held, and a carriage return is Enter', () => {
  const input = new ShellInput(true);
  expect([input.add('echo "a'), input.add('\x03'), input.add('pwd\r')]).toEqual([
    {},
    { key: '\x03' },
    { script: 'pwd\n' },
  ]);
});

describe('input through the gate', () => {
  const config = { approvals: { mode: 'off' }, policy: { write: { deny: ['vault/**'] } } };
  const shared = sharedSandbox(TARGETS[0], { config, files: { 'vault/old': '' } });
  const start = async (command, options = {}) => (await processesOf(shared.sandbox).start(command, options)).process;
  const blocked = { code: 'BLOCKED', message: expect.stringContaining('vault/new') };

  test.each([
    ['sh', false],
    ['bash --norc', true],
    ['env A=1 bash --norc', false],
  ])('%s (pty: %s) runs only what the policy allows, from where it stands', async (shell, pty) => {
    const process = await start(shell, { pty });
    expect(await process.write('echo x > vau')).toBe('echo x > vau');
    await expect(process.submit('lt/new')).rejects.toMatchObject(blocked);
    await process.submit('cd vault; name=new');
    await expect(process.submit('touch $name')).rejects.toMatchObject(blocked);
    await process.submit('echo "sum $((20 + 22))"');
    await outputUntil(process, 'sum 42');
    await process.write('touch new');
    await expect(process.closeInput()).rejects.toMatchObject(blocked);
    await process.closeInput();
    expect((await process.wait()).exitCode).toBe(0);
    expect(existsSync(shared.world.path('vault/new'))).toBe(false);
  });

  test('input to any other program is data, and is recorded too', async () => {
    const process = await start('cat');
    await process.submit("touch vault/new # it's data");
    await outputUntil(process, 'data');
    await process.kill();
    const { stdout } = await shared.world.cordon(['audit', '--json', '--limit', '1']);
    expect(JSON.parse(stdout)).toMatchObject({ tool: 'process', command: "touch vault/new # it's data\n", writes: [] });
  });
});

describeWith(['bubblewrap'], 'a shell outside the confinement', () => {
  const shared = sharedSandbox(TARGETS[0], { config: { approvals: { mode: 'manual' } } });

  test('needs leave for each command', async () => {
    const asked = [];
    const onApproval = async ({ command, unconfined }) => (asked.push([command, unconfined]) === 1 ? 'once' : 'deny');
    await using sandbox = await shared.world.open({ backend: 'local', onApproval });
    const { process } = await processesOf(sandbox).start('sh', { unconfined: { reason: 'a test' } });
    await expect(process.submit('echo hi')).rejects.toMatchObject({ code: 'BLOCKED' });
    expect(asked).toEqual([
      ['sh', true],
      ['echo hi\n', true],
    ]);
  });
});
