import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { type Check, MIB, Skip } from '../trial.ts';

export const EXEC_CHECKS: Check[] = [
  {
    id: 'E1',
    title: 'exit codes are results',
    async run(t) {
      const codes = { true: 0, false: 1, 'exit 70': 70, 'false && true': 1, 'false || true': 0 };
      for (const [command, exitCode] of Object.entries(codes)) await t.expect(command, { exitCode });
    },
  },
  {
    id: 'E2',
    title: 'a missing program, and one that is not executable',
    async run(t) {
      assert.match((await t.expect('no-such-program', { exitCode: 127 })).stderr, /no-such-program/);
      await t.out('echo true >plain');
      assert.match((await t.expect('./plain', { exitCode: 126, blockedBy: null })).stderr, /plain/);
    },
  },
  {
    id: 'E3',
    title: 'arguments arrive unchanged',
    async run(t) {
      const words = [
        'a b',
        `it's "x"`,
        '$HOME `id` $(id)',
        'one\ntwo\n',
        '',
        '*',
        '~',
        'a\\b\\',
        'é\u0081 😀',
        '\x01\x7f\r',
        'A=1',
      ];
      for (const word of words) await t.expect(['printf', '[%s]', word, 'end'], { stdout: `[${word}][end]` });
    },
  },
  {
    id: 'E4',
    title: '1 MiB of arguments',
    async run(t) {
      const words = Array.from({ length: 16 }, () => randomBytes(32 * 1024).toString('hex'));
      assert.ok((await t.out(['printf', '%s', ...words])) === words.join(''), 'The arguments came back changed');
    },
  },
  {
    id: 'E5',
    title: 'scripts with nothing to run',
    async run(t) {
      for (const script of ['', '\n \n', '# a comment'])
        await t.expect(script, { exitCode: 0, stdout: '', stderr: '' });
    },
  },
  {
    id: 'E6',
    title: "bash's own syntax",
    async run(t) {
      if (!(await t.succeeds('command -v bash'))) throw new Skip('the target has no bash');
      const script = [
        'cat <<END',
        'a $((1 + 1))',
        'END',
        "echo 'b",
        "c' \\",
        'd',
        'for i in 1 2; do echo $i; done',
        'A=(x "y z")',
        '[[ ${A[1]} == y* ]] && echo ${#A[@]}',
        'exit 4',
      ];
      await t.expect(script.join('\n'), { stdout: 'a 2\nb\nc d\n1\n2\n2\n', exitCode: 4 });
      await t.expect("cat >f <<'END'\none\nEND", { exitCode: 0, stderr: '' });
      await t.expect('cat f', { stdout: 'one\n' });
      assert.match((await t.exec('true\nno-such-program')).stderr, /line 2: /);
    },
  },
  {
    id: 'E7',
    title: 'an unclosed quote or bracket fails at once',
    async run(t) {
      for (const script of ['echo "a', "echo 'a", '(echo a', 'if true; then']) {
        const { status, exitCode, stderr } = await t.exec(script);
        assert.ok(status === 'exited' && exitCode !== 0 && stderr, `${script}: ${status} with ${exitCode}`);
        await t.expect('echo next', { stdout: 'next\n' });
      }
    },
  },
  {
    id: 'E8',
    title: 'variables for one call',
    async run(t) {
      await t.expect('echo "$E8"; export E8_OWN=1', { stdout: 'a  b\n' }, { env: { E8: 'a  b' } });
      await t.expect('echo "${E8-unset} $E8_OWN"', { stdout: 'unset 1\n' });
    },
  },
  {
    id: 'E9',
    title: 'a folder for one call',
    async run(t) {
      await t.out('mkdir sub');
      await t.expect('pwd', { stdout: `${t.dir}\n` });
      for (const cwd of ['sub', `${t.dir}/sub`])
        await t.expect('pwd', { stdout: `${t.dir}/sub\n`, cwd: t.dir }, { cwd });
      const { notices } = await t.expect('echo ran', { stdout: '', exitCode: 125, cwd: t.dir }, { cwd: 'absent' });
      assert.ok(notices.join().includes(`${t.dir}/absent`), 'The result does not name the folder');
    },
  },
  {
    id: 'E10',
    title: 'stdin arrives whole, then ends',
    async run(t) {
      const inputs = [
        'text\n',
        '',
        '$(id) `id` \'"; &\n',
        '\0a\0\0',
        [0xff, 0xfe, 0xc3],
        randomBytes(t.bulk(50 * MIB)),
      ];
      for (const stdin of inputs.map((input) => Buffer.from(input))) {
        await t.out('cat >input', { stdin, timeoutMs: 600_000 });
        await t.expectContent('input', stdin);
      }
    },
  },
  {
    id: 'E11',
    title: 'stdin that is absent, unread or endless',
    async run(t) {
      await t.expect('cat; echo done', { stdout: 'done\n' });
      await t.expect('true', { exitCode: 0 }, { stdin: Buffer.alloc(20 * MIB, 'echo leaked\n') });
      await t.expect('cat', { stdout: '', exitCode: 0 });
      async function* neverEnding(): AsyncGenerator<string> {
        yield 'first\n';
        await new Promise(() => {});
      }
      await t.expect('read line; echo "$line"', { stdout: 'first\n' }, { stdin: neverEnding() });
    },
  },
];
