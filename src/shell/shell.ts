// Runs commands and moves files on a target, given only channels to its `sh`. Nothing is installed there. Each channel
// runs a supervisor script, which takes one request at a time and gives it to a fresh worker shell. The folder and the
// exported variables that a command leaves are kept on the host and restored for the next one, so a command that kills
// its shell loses nothing. docs/shell-protocol.md describes what goes over a channel.
import { CordonError } from '../base/errors.ts';
import type { ShellState } from '../policy/types.ts';
import type { Greeting } from './link.ts';
import { Pool, type PoolOptions } from './pool.ts';
import type { Input, RequestEnding, RequestOptions } from './request.ts';
import { changesIn, environmentOf, type SessionState, type StateChanges, setupFor } from './state.ts';

export type CommandRequest = Omit<RequestOptions, 'setup' | 'trackState'> & {
  state: SessionState;
  background?: boolean | undefined;
  /** Shell text to run before the state is entered, and so out of reach of its variables. */
  prelude?: string | undefined;
};

export type CommandEnding =
  | { status: 'exited'; code: number; changes: StateChanges | undefined }
  | { status: 'no_folder' }
  | Extract<RequestEnding, { status: 'timed_out' | 'cancelled' | 'lost' | 'no_watcher' }>;

export type ScriptOptions = {
  stdin?: Input | undefined;
  /** See `RequestOptions`. */
  readsAtOnce?: boolean;
  signal?: AbortSignal | undefined;
  prelude?: string | undefined;
  /** For sudo, which cannot gain its privileges under the watcher. */
  unwatched?: boolean | undefined;
  /** Takes stdout as it comes. Without it, stdout is collected, up to `maxOutput`. */
  onStdout?(bytes: Buffer): void | Promise<void>;
  maxOutput?: number;
  timeoutMs?: number;
};

export type ScriptResult = { code: number; stdout: Buffer; stderr: string };

const SCRIPT_LIMIT_MS = 120_000;
const SCRIPT_OUTPUT = 16 * 1024 * 1024;

/** Runs things on a target. It knows nothing of policy: only `Sandbox` may hold one. */
export class Shell {
  readonly greeting: Greeting;
  /** See `LinkOptions`. */
  readonly watcher: { program: string | undefined };
  readonly #pool: Pool;

  private constructor(pool: Pool, greeting: Greeting, watcher: Shell['watcher']) {
    this.watcher = watcher;
    this.#pool = pool;
    this.greeting = greeting;
  }

  static async open(options: PoolOptions, signal?: AbortSignal): Promise<Shell> {
    const watcher = { program: undefined };
    const pool = new Pool({ ...options, watcher });
    const giveUp = (): Promise<void> => pool.close(false);
    signal?.addEventListener('abort', giveUp);
    try {
      return new Shell(pool, await pool.use({ signal }, (supervisor) => supervisor.greeting), watcher);
    } catch (error) {
      throw signal?.aborted ? new CordonError('CANCELLED', 'Cancelled.') : error;
    } finally {
      signal?.removeEventListener('abort', giveUp);
    }
  }

  /** The state as a command would find it. */
  view(state: SessionState): ShellState {
    return { cwd: state.cwd, env: Object.fromEntries(environmentOf(this.greeting.env, state)) };
  }

  /** Runs a user's command in a state, and reports what it changed. */
  command({ state, prelude, ...request }: CommandRequest): Promise<CommandEnding> {
    return this.#pool.use(request, async (supervisor) => {
      const setup = `${prelude ? `${prelude}; ` : ''}${setupFor(state)}`;
      const ending = await supervisor.run({ ...request, setup, trackState: true });
      if (ending.status === 'setup_failed') return { status: 'no_folder' };
      if (ending.status !== 'exited') return ending;
      const changes = ending.state && changesIn(ending.state, (await supervisor.greeting).env, state);
      return { status: 'exited', code: ending.code, changes };
    });
  }

  /** Runs a script of Cordon's own, untouched by what commands have done to the shell. Rejects unless it exits. */
  async script(command: string, options: ScriptOptions = {}): Promise<ScriptResult> {
    const {
      stdin,
      readsAtOnce,
      signal,
      prelude,
      onStdout,
      maxOutput = SCRIPT_OUTPUT,
      timeoutMs = SCRIPT_LIMIT_MS,
    } = options;
    const stdout: Buffer[] = [];
    let size = 0;
    let stderr = '';
    const onOutput: RequestOptions['onOutput'] = (stream, bytes) => {
      if (stream === 'stderr') stderr = (stderr + bytes.toString()).slice(-2000);
      else if (onStdout) return onStdout(bytes);
      else {
        size += bytes.length;
        if (size > maxOutput) throw new CordonError('TOO_LARGE', `The target sent more than ${maxOutput} bytes.`);
        stdout.push(bytes);
      }
    };
    const request = {
      setup: prelude && `{ ${prelude}; true; }`,
      watch: options.unwatched || prelude !== undefined ? ('never' as const) : undefined,
      command,
      stdin,
      readsAtOnce,
      signal,
      timeoutMs,
      onOutput,
    };
    const ending = await this.#pool.use({ signal }, (supervisor) => supervisor.run(request));
    if (ending.status === 'exited') return { code: ending.code, stdout: Buffer.concat(stdout), stderr: stderr.trim() };
    if (ending.status === 'cancelled') throw new CordonError('CANCELLED', 'Cancelled.');
    const why = ending.status === 'lost' ? ending.why : 'it took too long';
    throw new CordonError('BACKEND_FAILED', `The target did not finish the operation: ${why}. Try again.`);
  }

  retire(): Promise<void> {
    return this.#pool.retire();
  }

  close(graceful = true): Promise<void> {
    return this.#pool.close(graceful);
  }
}
