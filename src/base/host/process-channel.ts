import type { Readable, Writable } from 'node:stream';
import type { Environment } from '../environment.ts';
import { CordonError } from '../errors.ts';
import { type ChildProcess, startProgram } from './spawn.ts';

/** How long a process's last output may take to arrive when something that it left behind holds its pipes open. */
const LAST_WORDS_MS = 250;

export type ProcessChannel = ReturnType<typeof channelOver> & { child: ChildProcess };

/** A channel over three streams. It is closed when its output has ended, or soon after `ended`. */
export function channelOver(
  [stdin, stdout, stderr]: [Writable, Readable, Readable],
  ended: Promise<string | undefined>,
) {
  const streams = [stdin, stdout, stderr];
  // A broken pipe always comes with the channel's end, which says more.
  for (const stream of streams) stream.on('error', () => {});
  const drained = Promise.all([stdout, stderr].map((stream) => new Promise((done) => stream.once('close', done))));
  const closed = new Promise<string | undefined>((resolve) => {
    void ended.then((cause) => {
      const timer = setTimeout(resolve, LAST_WORDS_MS, cause);
      void drained.then(() => {
        clearTimeout(timer);
        resolve(cause);
      });
    });
  });
  const destroy = () => {
    for (const stream of streams) stream.destroy();
  };
  return { stdin, stdout, stderr, closed, destroy };
}

/** Starts a program in a session of its own, so that Ctrl-C at the terminal reaches only Cordon, which forwards it. */
export function startProcess(
  program: string,
  args: string[],
  { env, cwd = '/', pipes = 3 }: { env: Environment; cwd?: string; pipes?: number },
): ProcessChannel {
  const child = startProgram(program, args, { env, cwd, detached: true, stdio: Array(pipes).fill('pipe') });
  const ended = new Promise<string | undefined>((resolve) => {
    child.on('error', (error) => resolve(`${program} could not be started: ${error.message}`));
    child.on('exit', (_code, signal) => resolve(signal ? `it was killed by ${signal}` : undefined));
  });
  // Without descriptors to spare, Node makes no pipes at all.
  if (!child.stdin) {
    throw new CordonError('BACKEND_FAILED', `Cannot start ${program}: too many files are open. Raise \`ulimit -n\`.`);
  }
  return { ...channelOver([child.stdin, child.stdout, child.stderr] as [Writable, Readable, Readable], ended), child };
}

/** Kills a process and its group, unless it has ended and its id may be another's. */
export function killGroup({ child }: ProcessChannel): void {
  if (!child.pid || child.exitCode !== null || child.signalCode !== null) return;
  try {
    process.kill(-child.pid, 'SIGKILL');
  } catch {
    // macOS refuses to signal a group that holds only zombies.
  }
}

/** Waits for a process that has been told to end, and kills it if that takes longer than `graceMs`. */
export async function reap(channel: ProcessChannel, graceMs: number): Promise<void> {
  const timer = setTimeout(killGroup, graceMs, channel);
  await channel.closed;
  clearTimeout(timer);
}
