// The one place where Cordon starts a process on this machine. A program is named by its whole path or found by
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
import type { Environment } from '../environment.ts';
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
