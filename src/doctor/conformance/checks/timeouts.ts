import assert from 'node:assert/strict';
import type { ExecResult } from '../../../sandbox/types.ts';
import { type Check, sleeper, type Trial } from '../trial.ts';

const MEMBERS = ['piped', 'background', 'detached', 'stubborn', 'scrubbed'];

/** Prints `up` only when it has seen every member alive. */
const TREE = [
  `rm -f ${MEMBERS.join(' ')}`,
  `${sleeper('piped')} | cat &`,
  `${sleeper('background')} &`,
  `if command -v setsid >/dev/null; then (setsid ${sleeper('detached')} &); else ${sleeper('detached')} & fi`,
  `${sleeper('stubborn', 'trap "" TERM; ')} &`,
  `env -i PATH="$PATH" ${sleeper('scrubbed')} &`,
  `for name in ${MEMBERS.join(' ')}; do until [ -s $name ] && kill -0 "$(cat $name)"; do sleep 0.02; done; done`,
  'echo up; sleep 300',
].join('\n');

/** Times out a command after it has printed `up`. A slow target gets a longer limit, not a failure. */
async function timeOut(t: Trial, command: string): Promise<ExecResult> {
  for (let timeoutMs = 300; ; timeoutMs *= 3) {
    const result = await t.expect(command, { status: 'timed_out', exitCode: 124 }, { timeoutMs });
    if (result.stdout.startsWith('up\n')) return result;
    assert.ok(timeoutMs < 20_000, `The command never got going: ${result.stderr}`);
  }
}

async function expectTreeGone(t: Trial): Promise<void> {
  for (const member of MEMBERS) assert.ok(!(await t.isAlive(member)), `The ${member} process is still running`);
}

async function expectEarlierWorkKept(t: Trial, interrupt: () => Promise<unknown>): Promise<void> {
  await t.out(`export KEPT=yes; echo here >file; ${sleeper('earlier')} & until [ -s earlier ]; do sleep 0.02; done`);
  await interrupt();
  await t.expect('echo $KEPT; cat file', { stdout: 'yes\nhere\n', stderr: '', cwd: t.dir });
  assert.ok(await t.isAlive('earlier'), "An earlier command's background process was killed");
  await t.out('kill "$(cat earlier)"');
}

export const TIMEOUT_CHECKS: Check[] = [
  {
    id: 'T1',
    title: 'a timeout keeps the output so far',
    async run(t) {
      assert.equal((await timeOut(t, 'echo up; sleep 300')).stdout, 'up\n');
    },
  },
  {
    id: 'T2',
    title: 'a signal or an exit with 124 is no timeout',
    async run(t) {
      await t.expect('kill -TERM $$', { exitCode: 143 });
      await t.expect('exit 124', { exitCode: 124 });
      await t.expect("sh -c 'kill -INT $$; echo ignored'", { exitCode: 130, stdout: '' });
    },
  },
  {
    id: 'T3',
    title: 'a timeout ends the whole tree',
    async run(t) {
      await timeOut(t, TREE);
      await expectTreeGone(t);
    },
  },
  {
    id: 'T4',
    title: 'the sandbox carries on after a timeout',
    run: (t) =>
      expectEarlierWorkKept(t, () =>
        timeOut(t, 'export KEPT=no; cd /; echo up; while :; do echo late; echo late >&2; sleep 0.01; done'),
      ),
  },
  {
    id: 'T5',
    title: 'cancelling, during a command and before it',
    async run(t) {
      const controller = new AbortController();
      const cancelled = { status: 'cancelled', exitCode: 130 } as const;
      await expectEarlierWorkKept(t, () =>
        t.expect(TREE, cancelled, {
          signal: controller.signal,
          onOutput: ({ stream }) => void (stream === 'stdout' && controller.abort()),
        }),
      );
      await expectTreeGone(t);
      await t.expect('touch started', cancelled, { signal: controller.signal });
      assert.ok(await t.succeeds('[ ! -e started ]'), 'A cancelled command ran');
    },
  },
  {
    id: 'T6',
    title: 'programs that want a terminal',
    async run(t) {
      for (const command of ['seq 500 | more', 'sh -i', 'read answer </dev/tty']) {
        assert.match((await t.exec(command, { timeoutMs: 3000 })).status, /exited|timed_out/);
        await t.expect('echo clean', { stdout: 'clean\n', stderr: '' });
      }
    },
  },
  {
    id: 'T7',
    title: 'a timeout in a flood, also when nobody reads it',
    async run(t) {
      await timeOut(t, 'yes up');
      await t.expect('yes', { status: 'timed_out' }, { timeoutMs: 300, onOutput: () => new Promise(() => {}) });
      await t.expect('echo clean', { stdout: 'clean\n' });
    },
  },
];
