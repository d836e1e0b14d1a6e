import { describe, expect, test } from 'vitest';
import { MAX_RUNNING, processesOf } from '../../../src/sandbox/processes/processes.ts';
import { describeWith } from '../../support/needs.ts';
import { outputUntil, sharedSandbox, TARGETS } from './targets.ts';

for (const target of TARGETS) {
  describeWith(target.needs, `background processes on ${target.name}`, () => {
    const shared = sharedSandbox(target);
    const start = async (command, options = {}) => (await processesOf(shared.sandbox).start(command, options)).process;

    test('output comes once and in order, and the exit code waits to be asked for', async () => {
      const process = await start('seq 1 3000; read -r _; echo err >&2; seq 3001 6000; exit 7');
      let output = await outputUntil(process, '3000\n');
      expect(process.ending).toBeUndefined();
      await process.submit('');
      await process.wait();
      output += process.poll().output;
      const numbers = Array.from({ length: 6000 }, (_, index) => `${index + 1}\n`);
      expect(output).toBe(numbers.toSpliced(3000, 0, 'err\n').join(''));
      expect(process.poll()).toMatchObject({ output: '', ending: { status: 'exited', exitCode: 7 } });
    });

    test.each([false, true])('a program answers until its input closes (pty: %s)', async (pty) => {
      const process = await start('while read -r a b; do echo "sum $((a + b))"; done; cd /; exit 3', { pty });
      await process.write('20 ');
      await process.submit('22');
      await outputUntil(process, 'sum 42\n');
      expect((await shared.sandbox.exec('echo meanwhile')).stdout).toBe('meanwhile\n');
      await process.closeInput();
      expect(await process.wait()).toEqual({ status: 'exited', exitCode: 3 });
      expect(shared.sandbox.cwd).toBe(shared.sandbox.info.workspace);
    });

    test.each([false, true])('a kill takes the whole tree and no other (pty: %s)', async (pty) => {
      const tree = 'setsid sleep 600 & echo "pid $! ."; wait';
      const processes = [await start(tree, { pty }), await start(tree)];
      const pids = await Promise.all(processes.map(async (each) => /pid (\d+)/.exec(await outputUntil(each, ' .'))[1]));
      const alive = async (pid) => (await shared.sandbox.exec(`grep -q sleep /proc/${pid}/cmdline`)).exitCode === 0;
      await processes[0].kill();
      await processes[0].kill();
      expect(processes.map(({ ending }) => ending?.status)).toEqual(['cancelled', undefined]);
      expect([await alive(pids[0]), await alive(pids[1])]).toEqual([false, true]);
      await processes[1].kill();
    });

    test('a terminal has a known size, clean output, and Ctrl-C', async () => {
      const script = `trap 'exit 9' INT; test -t 0 && test -t 2 && printf '\\033[1;31m%s\\033[0m\\n' "$(stty size)"; while sleep 0.1; do :; done`;
      const process = await start(script, { pty: true });
      expect(await outputUntil(process, '\n')).toBe('40 120\n');
      await process.write('\x03');
      expect((await process.wait()).exitCode).toBe(9);
    });
  });
}

describe('background processes', () => {
  const shared = sharedSandbox(TARGETS[0], { config: { approvals: { deny: ['forbidden*'] } } });
  const start = (command, options = {}) => processesOf(shared.sandbox).start(command, options);

  test('a refused command gives its refusal and no handle', async () => {
    const { process, refusal } = await start('forbidden thing');
    expect([process, refusal.status, processesOf(shared.sandbox).list()]).toEqual([undefined, 'blocked', []]);
  });

  test('the number that run at once is limited, also when they start together', async () => {
    const started = await Promise.allSettled(Array.from({ length: MAX_RUNNING + 2 }, () => start('sleep 600')));
    expect(started.flatMap(({ reason }) => reason?.code ?? [])).toEqual(['TOO_LARGE', 'TOO_LARGE']);
    await Promise.all(started.map(({ value }) => value?.process.kill()));
    expect((await (await start('true')).process.wait()).exitCode).toBe(0);
  });

  test('a flood is kept in bounded memory, and what was dropped is counted', async () => {
    const { process } = await start('yes 123456789 | head -n 2000000; echo end');
    await process.wait();
    const { output, skipped } = process.poll();
    expect(output.length).toBeLessThanOrEqual(2 * 1024 * 1024);
    expect(skipped + output.length).toBe(20_000_004);
    expect(process.log(undefined, 2)).toEqual({ text: '123456789\nend\n', first: 1_999_999, total: 2_000_001 });
  });

  test('a wait that times out or is cancelled leaves the process running, as does the signal of its start', async () => {
    const controller = new AbortController();
    const { process } = await start('read -r line; echo "got $line"', { signal: controller.signal });
    const waiting = process.wait({ signal: controller.signal });
    controller.abort();
    expect([await waiting, await process.wait({ timeoutMs: 1 })]).toEqual([undefined, undefined]);
    await process.submit('it');
    await outputUntil(process, 'got it');
    await process.wait();
    await expect(process.write('late')).rejects.toThrow('has ended');
  });

  test('a full-screen program is answered, and shown as a person would see it', async () => {
    const script = `stty -icanon -echo; printf '\\033[2J\\033[3;5Hold\\033[6n'; IFS= read -rd R where; printf '\\033[3;5Hnew %s' "\${where#??}"`;
    const { process } = await start(script, { pty: true });
    await process.wait();
    expect(process.poll().screen).toBe('\n\n    new 3;8');
  });

  test('closing the sandbox ends them', async () => {
    const sandbox = await shared.world.open();
    const { process } = await processesOf(sandbox).start('sleep 600');
    await sandbox.close();
    expect((await process.wait()).status).toBe('cancelled');
  });
});
