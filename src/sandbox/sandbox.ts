import type { Target, TerminalBackend } from '../../backends/contract.ts';
import type { PlannedChange } from '../base/text/change.ts';
import type { Action, Judgement, PathFact } from '../policy/types.ts';
import type { SessionState } from '../shell/state.ts';
import type { Core } from './call-queue.ts';
import type { CommandOptions } from './command-input.ts';
import { runCommand } from './commands.ts';
import { Files } from './files.ts';
import type { Authorization } from './gate.ts';
import { type Operation, runAuthorized } from './run-authorized.ts';
import type { ExecResult, FileOptions, Sandbox, SandboxInfo } from './types.ts';

/** A `Sandbox`, with the further calls that Cordon's own parts use. */
export class InternalSandbox implements Sandbox {
  readonly info: SandboxInfo;
  readonly workspaceKind: Target['workspaceKind'];
  /** Whether the target already had this session's files. */
  readonly resumed: boolean;
  /** See `Target`. */
  readonly cacheFolder: string;
  /** By program: the variables that a delegated agent gets, and the names that it was granted but must not get. */
  workers: ReadonlyMap<string, { env: Record<string, string>; withheld: string[] }> = new Map();
  readonly #core: Core;
  readonly #files: Files;
  readonly #beforeClose: (() => Promise<void>)[] = [];
  readonly #afterClose: (() => Promise<void>)[] = [];
  #closing: Promise<void> | undefined;

  constructor(core: Core, info: SandboxInfo, target: Target) {
    this.workspaceKind = target.workspaceKind;
    this.resumed = target.resumed ?? false;
    this.cacheFolder = target.cacheFolder ?? `${info.home}/.cache/cordon`;
    this.info = info;
    this.#core = core;
    this.#files = new Files(core);
  }

  get cwd(): string {
    return this.#core.state.cwd;
  }

  /** For use inside `runAuthorized`, on Cordon's own temporary files. */
  get bulk(): Pick<TerminalBackend, 'upload' | 'download'> {
    return this.#core.parts.backend;
  }

  get state(): SessionState {
    return this.#core.state;
  }

  exec(command: string | readonly string[], options: CommandOptions = {}): Promise<ExecResult> {
    return runCommand(this.#core, command, options);
  }

  async readFile(path: string, options: FileOptions = {}): Promise<Buffer> {
    return this.#files.read(path, options);
  }

  async writeFile(...[path, content, options = {}]: Parameters<Sandbox['writeFile']>): Promise<void> {
    return this.#files.write(path, content, options);
  }

  async editFile(...[path, edit, options = {}]: Parameters<Sandbox['editFile']>): Promise<void> {
    return this.#files.edit(path, edit, options);
  }

  async removeFile(path: string, options: FileOptions = {}): Promise<void> {
    return this.#files.remove(path, options);
  }

  /** Makes all of the changes or none. Rejects with `CONFLICT` if a file does not hold its change's `before`. */
  changeFiles(changes: readonly PlannedChange[], options: FileOptions = {}): Promise<void> {
    return this.#files.change(changes, options);
  }

  async readable(paths: readonly string[]): Promise<string[]> {
    return paths.length ? this.#files.readable(paths) : [];
  }

  runAuthorized<Result>(
    operation: Operation,
    work: (authorization: Authorization, signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    return runAuthorized(this.#core, operation, work);
  }

  /** What the policy would say. Nothing is asked, run or recorded. */
  judge(action: Action): Promise<Judgement> {
    const { state, parts } = this.#core;
    return this.#core.call(
      { background: true },
      async (signal) => (await parts.gate.judge({ action, state, signal })).judgement,
    );
  }

  /** What an absolute path leads to on the target. */
  resolve(path: string, signal?: AbortSignal): Promise<PathFact> {
    return this.#core.call({ signal }, async (cancel) => {
      const facts = await this.#core.parts.policyShell.ask(
        { paths: [path], tracked: [], programs: [] },
        { cwd: '/', env: {} },
        cancel,
      );
      return facts.paths.get(path) ?? { real: path, entry: path, kind: 'missing' };
    });
  }

  /** Tells the user, with the next result or on closing. */
  notice(text: string): void {
    this.#core.parts.notices.add(text);
  }

  /** A step to take on closing, while calls still work. The last one added goes first. */
  beforeClose(step: () => Promise<void>): void {
    this.#beforeClose.unshift(step);
  }

  /** A step to take once no call is left, in the order added. */
  afterClose(step: () => Promise<void>): void {
    this.#afterClose.push(step);
  }

  close(): Promise<void> {
    if (this.#closing) return this.#closing.catch(() => {});
    this.#closing = this.#shutDown();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Every step is taken whatever the others do, and the first failure is reported. */
  async #shutDown(): Promise<void> {
    const failures: unknown[] = [];
    for (const step of [...this.#beforeClose, () => this.#core.drain(), ...this.#afterClose]) {
      await step().catch((error: unknown) => failures.push(error));
    }
    if (failures.length) throw failures[0];
  }
}
