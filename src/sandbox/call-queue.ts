import PQueue from 'p-queue';
import type { TerminalBackend } from '../../backends/contract.ts';
import { CordonError, messageOf } from '../base/errors.ts';
import type { DraftJanitor } from '../base/host/janitor.ts';
import { LONGEST_TIMER_MS } from '../base/waiting.ts';
import type { FileCallOptions } from '../shell/files.ts';
import type { SessionState, StateChanges } from '../shell/state.ts';
import type { Gate } from './gate.ts';
import type { Notices } from './notices.ts';
import { refusedConnections } from './observe/denials.ts';
import type { HostWatcher } from './observe/host-watcher.ts';
import type { PolicyShell } from './policy-shell.ts';
import type { Sudo } from './sudo.ts';

/** sshd allows ten channels by default. */
const SIDE_BY_SIDE = 8;

export type CoreParts = {
  backend: TerminalBackend;
  policyShell: PolicyShell;
  gate: Gate;
  sudo: Sudo;
  hostWatcher: HostWatcher | undefined;
  drafts: DraftJanitor | undefined;
  notices: Notices;
  timeoutMs: number;
  idleMs: number;
  trace: boolean;
  state: SessionState;
  /** Awaited before a file call removes or replaces whatever is at a path. If it rejects, the file is left alone. */
  beforeReplace?: ((policyShell: PolicyShell, path: string, access: FileCallOptions) => Promise<void>) | undefined;
  onChanges?: ((changes: StateChanges) => void) | undefined;
};

/** What all calls on one sandbox share: its parts, its shell state, and the knowledge of which calls are under way. */
export class Core {
  readonly parts: CoreParts;
  #state: SessionState;
  readonly #queue = new PQueue({ concurrency: SIDE_BY_SIDE });
  readonly #calls = new Map<AbortController, Promise<unknown>>();
  #closed = false;
  #idleTimer: NodeJS.Timeout | undefined;
  #resting: Promise<void> | undefined;

  constructor(parts: CoreParts) {
    this.parts = parts;
    this.#state = parts.state;
    this.#restWhenIdle();
  }

  get state(): SessionState {
    return this.#state;
  }

  merge(changes: StateChanges): void {
    if (changes.cwd === undefined && !changes.variables.size) return;
    this.#state = {
      cwd: changes.cwd ?? this.#state.cwd,
      variables: new Map([...this.#state.variables, ...changes.variables]),
    };
    this.parts.onChanges?.(changes);
  }

  /** Runs one call. Its signal also fires when the sandbox closes. A `background` call takes no place in the queue. */
  async call<Result>(
    { signal, background }: { signal?: AbortSignal | undefined; background?: boolean | undefined },
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    if (this.#closed) throw new CordonError('CLOSED', 'The sandbox is closed. Open a new one.');
    if (!this.#calls.size) this.recordStrayRefusals();
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    clearTimeout(this.#idleTimer);
    const run = async (): Promise<Result> => {
      await this.#resting;
      if (!controller.signal.aborted && (await this.parts.backend.refresh?.()))
        void this.parts.policyShell.shell.retire();
      return work(controller.signal);
    };
    const result = background ? run() : this.#inTurn(controller.signal, run);
    this.#calls.set(controller, result);
    try {
      return await result;
    } finally {
      this.#calls.delete(controller);
      signal?.removeEventListener('abort', abort);
      this.#restWhenIdle();
    }
  }

  /** So that they are neither lost nor blamed on the next command. */
  recordStrayRefusals(): void {
    const { backend, gate, notices } = this.parts;
    const refused = refusedConnections(backend);
    if (refused.stopped.length) gate.recordUnattributed(this.#state, refused.stopped);
    for (const text of refused.notices) notices.add(text);
  }

  /** Cancels the calls under way, and waits until each is on record. */
  async drain(): Promise<void> {
    this.#closed = true;
    for (const controller of this.#calls.keys()) controller.abort();
    clearTimeout(this.#idleTimer);
    await Promise.allSettled([...this.#calls.values(), this.#resting]);
  }

  /** For backends that cost money while they wait. */
  #restWhenIdle(): void {
    const { backend, policyShell, notices, idleMs } = this.parts;
    const suspend = backend.suspend ?? backend.rest;
    if (!suspend || this.#calls.size || this.#closed) return;
    const rest = async (): Promise<void> => {
      await policyShell.shell.retire();
      await suspend.call(backend);
      notices.add('The sandbox slept while it was idle. Its files are kept, and anything started with & has ended.');
    };
    this.#idleTimer = setTimeout(
      () => {
        this.#resting = rest().catch((error: unknown) =>
          notices.add(`The idle sandbox could not be put to sleep. ${messageOf(error)}`),
        );
      },
      Math.min(idleMs, LONGEST_TIMER_MS),
    ).unref();
  }

  /** A call that is cancelled while it waits goes ahead at once, since it will start nothing. */
  #inTurn<Result>(signal: AbortSignal, run: () => Promise<Result>): Promise<Result> {
    return new Promise((resolve) => {
      let result: Promise<Result> | undefined;
      const start = (): Promise<unknown> => {
        result ??= run();
        resolve(result);
        return result.catch(() => {});
      };
      if (signal.aborted) start();
      signal.addEventListener('abort', start);
      this.#queue.add(start);
    });
  }
}
