import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { quote } from '../../../base/text/quote.ts';
import type { BackgroundProcess } from '../../../sandbox/processes/process.ts';
import { processesOf } from '../../../sandbox/processes/processes.ts';
import { type Check, sleeper, type Trial } from '../trial.ts';

async function start(t: Trial, command: string): Promise<BackgroundProcess> {
  const { process, refusal } = await processesOf(t.sandbox).start(command, { tool: 'conformance' });
  assert.ok(process, `It did not start: ${refusal?.notices.join(' ')}`);
  return process;
}

async function outputUntil(t: Trial, process: BackgroundProcess, expected: string): Promise<string> {
  let output = '';
  await t.until(() => {
    output += process.poll().output;
    return output.includes(expected) || process.ending !== undefined;
  });
  assert.ok(output.includes(expected), `It ended without printing ${expected}: ${output.slice(-200)}`);
  return output;
}

export const PROCESS_CHECKS: Check[] = [
  {
    id: 'B3',
    title: "a process's output comes once and in order, and its exit code keeps",
    async run(t) {
      const process = await start(t, 'seq 3000; until [ -e go ]; do sleep 0.02; done; seq 3001 6000 >&2; exit 7');
      const first = await outputUntil(t, process, '3000\n');
      assert.equal(process.ending, undefined, 'It ended early');
      await t.out('touch go');
      await t.until(() => process.ending !== undefined);
      await t.out('true');
      const expected = Array.from({ length: 6000 }, (_, index) => `${index + 1}\n`).join('');
      assert.ok(first + process.poll().output === expected, 'Output was lost, repeated or out of order');
      assert.deepEqual(await process.wait(), { status: 'exited', exitCode: 7 });
    },
  },
  {
    id: 'B4',
    title: 'a process answers its input, beside ordinary commands',
    async run(t) {
      const process = await start(t, 'while read -r word; do echo "heard $word"; done; exit 3');
      await process.write('on');
      await process.submit('e');
      await outputUntil(t, process, 'heard one\n');
      await t.expect('echo meanwhile', { stdout: 'meanwhile\n' });
      await process.closeInput();
      await t.until(() => process.ending !== undefined);
      assert.deepEqual(process.ending, { status: 'exited', exitCode: 3 });
    },
  },
  {
    id: 'B5',
    title: 'killing a process ends its tree and no other',
    async run(t) {
      const killed = await start(t, `${sleeper('child')} & wait`);
      const spared = await start(t, `${sleeper('other')} & wait`);
      await t.until('[ -s child ] && [ -s other ]');
      await killed.kill();
      await killed.kill();
      assert.ok(!(await t.isAlive('child')), 'Its child survived');
      assert.ok(!spared.ending && (await t.isAlive('other')), 'The other process was killed');
      await spared.kill();
    },
  },
  {
    id: 'L8',
    title: 'a named session keeps its files, folder and variables',
    async run(t) {
      const session = `conformance-${randomBytes(4).toString('hex')}`;
      let folder = '';
      await t
        .withAnother({ session }, async (first) => {
          const template = quote(`${first.sandbox.info.temp}/cordon-conformance.XXXXXX`);
          await first.out(`dir=$(mktemp -d ${template}) && cd -P "$dir" && echo kept >file && export KEPT='a b'`);
          folder = first.sandbox.cwd;
        })
        .then(() =>
          t.withAnother({ session }, async (second) => {
            await second.expect('cat file; echo "$KEPT"', { stdout: 'kept\na b\n', cwd: folder });
            await second.out(`rm file && cd / && rmdir ${quote(folder)}`);
          }),
        )
        .finally(() => t.subject.stop(session));
      await t
        .withAnother({ session }, async (fresh) => {
          await fresh.expect('echo "$KEPT"', { stdout: '\n' });
        })
        .finally(() => t.subject.stop(session));
    },
  },
];
