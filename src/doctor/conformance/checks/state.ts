import assert from 'node:assert/strict';
import { quote } from '../../../base/text/quote.ts';
import type { Check } from '../trial.ts';

export const STATE_CHECKS: Check[] = [
  {
    id: 'S1',
    title: 'the folder and exported variables carry over, and nothing else',
    async run(t) {
      const value = `one\ntwo 'a' "b" $c \\ é\t\x1b\n#\n`;
      const cwd = `${t.dir}/a b`;
      await t.expect(`mkdir 'a b'; cd 'a b'; export S1=${quote(value)}; S1_OWN=1; s1() { :; }`, { cwd });
      await t.expect('printf %s "$S1$S1_OWN"; pwd; command -v s1', { stdout: `${value}${cwd}\n`, cwd });
      await t.expect('unset S1; cd - >/dev/null', { cwd: t.dir });
      await t.expect('echo "${S1-unset}"', { stdout: 'unset\n' });
    },
  },
  {
    id: 'S2',
    title: 'two sandboxes keep their own variables',
    run: (t) =>
      t.withAnother({}, async (other) => {
        await Promise.all([t.out('export S2=one'), other.out('export S2=two')]);
        assert.deepEqual(await Promise.all([t.out('echo $S2'), other.out('echo $S2')]), ['one\n', 'two\n']);
      }),
  },
  {
    id: 'S3',
    title: 'a command that exits keeps its state',
    async run(t) {
      await t.expect('mkdir sub; cd sub; sleep 20 & exit 3', { exitCode: 3 });
      await t.expect('pwd', { stdout: `${t.dir}/sub\n` });
    },
  },
  {
    id: 'S4',
    title: 'strict mode lasts for one command',
    async run(t) {
      await t.expect('set -eu; false; echo no', { exitCode: 1, stdout: '', stderr: '' });
      await t.expect('false; echo yes$S4', { exitCode: 0, stdout: 'yes\n' });
    },
  },
  {
    id: 'S5',
    title: 'the current folder is deleted',
    async run(t) {
      const strand = (): Promise<string> => t.out(`cd ${quote(t.dir)}; mkdir gone; cd gone; rmdir ../gone`);
      await strand();
      assert.match((await t.expect('echo ran', { stdout: '', exitCode: 125 })).notices.join(), /\/gone is gone/);
      await strand();
      assert.match((await t.expect('cd /; echo ok', { stdout: 'ok\n', cwd: '/' })).notices.join(), /\/gone is gone/);
    },
  },
  {
    id: 'S6',
    title: 'commands that tamper with their shell',
    async run(t) {
      const path = await t.out('printf %s "$PATH"');
      const tricks = [
        'exec >/dev/null 2>&1',
        'exec 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-',
        'set -x',
        "trap 'echo bye' EXIT",
        'printf() { :; }; echo() { :; }; pwd() { :; }',
        'IFS=/; set -C',
        'export PATH=',
      ];
      await t.expect('exec true', { exitCode: 0 });
      for (const trick of tricks) {
        await t.expect(`${trick}; (exit 7)`, { exitCode: 7, cwd: t.dir });
        await t.expect('echo fine', { stdout: 'fine\n', stderr: '' });
      }
      await t.sandbox.writeFile('f', 'still');
      assert.equal(String(await t.sandbox.readFile('f')), 'still');
      await t.out(`export PATH=${quote(path)}`);
    },
  },
  {
    id: 'S7',
    title: 'twenty calls at once',
    async run(t) {
      const call = (n: number): Promise<unknown> =>
        t.expect(`echo out${n}; echo err${n} >&2; export S7_${n}=${n}; exit ${n}`, {
          stdout: `out${n}\n`,
          stderr: `err${n}\n`,
          exitCode: n,
        });
      await Promise.all(Array.from({ length: 20 }, (_, n) => call(n)));
      await t.expect('echo $S7_0 $S7_7 $S7_19', { stdout: '0 7 19\n' });
      // Each waits for the other, so these two end only if they run side by side.
      const meet = (mine: string, theirs: string): Promise<string> =>
        t.out(`touch ${mine}; until [ -e ${theirs} ]; do sleep 0.05; done`);
      await Promise.all([meet('a', 'b'), meet('b', 'a')]);
    },
  },
];
