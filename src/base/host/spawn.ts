// Starts every process that Cordon runs on this machine. `runProgram` waits for the result, `startProcess` gives a
// channel to a long-lived one, and both go through `startProgram`. A program is named by its whole path or found by
// `findProgram`, inherits no variable, and starts in `/` unless told otherwise: many load code from the current folder.
import {
  type ChildProcess,
  type ChildProcessWithoutNullStreams,
  type ForkOptions,
  fork,
  type SpawnOptions,
  type SpawnSyncOptions,
  spawn,
  spawnSync,
} from 'node:child_process';
import { isAbsolute, join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import type { Environment } from '../environment.ts';
import { CordonError } from '../errors.ts';
import { findProgram } from './programs.ts';

export type { ChildProcess };

type Options<Base> = Omit<Base, 'env' | 'shell'> & { env: Environment };

/** One that is not found fails as any missing program does, and the system never gets to search for it. */
const pathOf = (program: string, env: Environment): string =>
  isAbsolute(program) ? program : (findProgram(program, env) ?? join('/nonexistent', program));

export function startProgram(
  program: string,
  args: string[],
  options: Options<Omit<SpawnOptions, 'stdio'>>,
): ChildProcessWithoutNullStreams;
export function startProgram(program: string, args: string[], options: Options<SpawnOptions>): ChildProcess;
export function startProgram(program: string, args: string[], options: Options<SpawnOptions>): ChildProcess {
  return spawn(pathOf(program, options.env), args, { cwd: '/', ...options });
}

export function runProgramSync(program: string, args: string[], options: Options<SpawnSyncOptions>) {
  const { status, stdout } = spawnSync(pathOf(program, options.env), args, { cwd: '/', ...options });
  return { code: status ?? 1, stdout: stdout?.toString() ?? '' };
}

/** Starts this same command line again, in the same folder. */
export const forkSelf = (options: ForkOptions): ChildProcess =>
  fork(process.argv[1] ?? '', process.argv.slice(2), options);

export type Ran = { code: number; stdout: Buffer; stderr: string };
export type RunOptions = {
  stdin?: string | Uint8Array | undefined;
  env?: Environment;
  /** Takes stdout in place of the result. */
  onStdout?: ((bytes: Buffer) => void | Promise<void>) | undefined;
  /** Kills the program. */
  signal?: AbortSignal | undefined;
};

/** Runs a program to its end. The code is 127 when it could not start. `stderr` is the end of what it said. */
export async function runProgram(program: string, args: string[], options: RunOptions): Promise<Ran> {
  const child = startProgram(program, args, { env: options.env ?? {}, signal: options.signal, killSignal: 'SIGKILL' });
  const stdout: Buffer[] = [];
  let stderr = '';
  const ended = new Promise<number>((resolve) => {
    child.on('close', (code) => resolve(code ?? 1));
    child.on('error', (error) => {
      stderr = error.message;
      // What a killed program started may hold the pipes open.
      for (const stream of [child.stdout, child.stderr]) stream.destroy();
      resolve(127);
    });
  });
  child.stderr.on('data', (bytes: Buffer) => {
    stderr = (stderr + bytes.toString()).slice(-2000);
  });
  // A program that fails does so before it has read its input, and its status says why.
  child.stdin.on('error', () => {}).end(options.stdin);
  try {
    for await (const bytes of child.stdout) await (options.onStdout ? options.onStdout(bytes) : stdout.push(bytes));
  } catch (error) {
    if (child.pid !== undefined && !options.signal?.aborted) throw error;
  }
  return { code: await ended, stdout: Buffer.concat(stdout), stderr: stderr.trim() };
}

/** How long a process's last output may take to arrive when something that it left behind holds its pipes open. */
const LAST_OUTPUT_MS = 250;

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
      const timer = setTimeout(resolve, LAST_OUTPUT_MS, cause);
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
