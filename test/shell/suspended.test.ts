import { expect, test } from 'vitest';
import { Countdown } from '../../src/base/waiting.ts';
import { bareShell } from './support.ts';

/** To timers and pipes, a thread that is blocked is the same as a process that is stopped. */
const suspend = (milliseconds) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);

function suspendOnce(milliseconds) {
  let done = false;
  return () => {
    if (!done) setImmediate(suspend, milliseconds);
    done = true;
  };
}

test('a command gives its exit code after a suspension past its limit, though its output had to wait', async () => {
  const { run } = await bareShell();
  const command = 'echo began; sleep 0.2; head -c 2000000 /dev/zero; exit 7';
  expect(await run(command, { timeoutMs: 4000, onOutput: suspendOnce(4500) })).toMatchObject({
    status: 'exited',
    code: 7,
  });
});

test('a command that goes on after a suspension is still stopped', async () => {
  const { run } = await bareShell();
  const ending = await run('echo began; sleep 600', { timeoutMs: 500, onOutput: suspendOnce(1200) });
  expect(ending.status).toBe('timed_out');
});

test('after a suspension past the lease, the command has its exit code and the next gets a new shell', async () => {
  const { run, channels } = await bareShell({ leaseSeconds: 2 });
  expect(await run('echo began; sleep 0.1; exit 7', { onOutput: suspendOnce(5000) })).toMatchObject({ code: 7 });
  expect(await run('exit 8')).toMatchObject({ code: 8 });
  expect(channels).toHaveLength(2);
});

test('a limit does not expire in the turn that follows a suspension', async () => {
  let expired = false;
  new Countdown(10, () => {
    expired = true;
  });
  suspend(700);
  await new Promise((resolve) => setTimeout(resolve, 20));
  expect(expired).toBe(false);
  await expect.poll(() => expired).toBe(true);
});
