import { openTools } from '../../agent/open.ts';
import type { Tool, ToolCallOptions, Tools } from '../../agent/tools/types.ts';
import { CordonError, messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../runtime/index.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import { checkpointTurn } from '../../workspace/checkpoints/undo.ts';
import { syncWorkspace } from '../../workspace/sync/attach.ts';

type Opened = { sandbox: InternalSandbox; tools: Tools };
export type ToolReply = { texts: string[]; failed: boolean };

/** MCP has no turns. Changes with no pause this long between them share a checkpoint. */
const PAUSE_MS = 30_000;

async function sync(sandbox: InternalSandbox, signal: AbortSignal): Promise<string[]> {
  return [...((await syncWorkspace(sandbox, signal))?.notices ?? [])];
}

/** For tools that are only described, and never called. */
const NO_SANDBOX = new Proxy({} as InternalSandbox, {
  get() {
    throw new CordonError('CLOSED', 'A tool used the sandbox before its first call.');
  },
});

/** Clients start every server that they know of, so the sandbox waits for the first call. */
export class Toolbox {
  readonly list: readonly Tool[];
  readonly #runtime: Runtime;
  readonly #closing = new AbortController();
  #opened: Promise<Opened> | undefined;
  #checkpoint: Promise<void> | undefined;
  #changing = 0;
  #lastChange = Number.NEGATIVE_INFINITY;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.list = openTools(runtime, { sandbox: NO_SANDBOX, frontEnd: 'mcp' }).list;
  }

  async call(name: string, args: unknown, options: ToolCallOptions & { signal: AbortSignal }): Promise<ToolReply> {
    this.#opened ??= this.#open().catch((error: unknown) => {
      // The next call tries again: Docker may have been started meanwhile.
      this.#opened = undefined;
      throw error;
    });
    const { sandbox, tools } = await this.#opened;
    const signal = AbortSignal.any([options.signal, this.#closing.signal]);
    if (signal.aborted) throw new CordonError('CANCELLED', 'The call was cancelled before it ran.');
    // The client edits the host's files with tools of its own, and expects to find Cordon's changes there.
    const notices = await sync(sandbox, signal);
    let isChanging = false;
    const onStart = async ({ mayChange }: { mayChange(): Promise<boolean> }): Promise<void> => {
      isChanging = await mayChange();
      if (isChanging) await this.#beginChange(sandbox, name);
    };
    const outcome = await tools.call(name, args, { ...options, signal, onStart }).finally(() => {
      if (isChanging) [this.#changing, this.#lastChange] = [this.#changing - 1, performance.now()];
    });
    // The call has run, so a failure here must not pass for its own.
    if (isChanging) notices.push(...(await sync(sandbox, this.#closing.signal).catch((error) => [messageOf(error)])));
    return { texts: [outcome.content, ...notices], failed: outcome.failed };
  }

  /** Cancels what is running. */
  async close(): Promise<void> {
    this.#closing.abort();
    const opened = await this.#opened?.catch(() => undefined);
    await opened?.tools.close().finally(() => opened.sandbox.close());
  }

  #beginChange(sandbox: InternalSandbox, name: string): Promise<void> | undefined {
    if (this.#changing++ === 0 && performance.now() - this.#lastChange > PAUSE_MS) {
      this.#checkpoint = checkpointTurn(sandbox, this.#closing.signal, `an MCP client's call of ${name}`);
    }
    return this.#checkpoint;
  }

  async #open(): Promise<Opened> {
    const sandbox = await this.#runtime.openSandbox({ signal: this.#closing.signal });
    return { sandbox, tools: openTools(this.#runtime, { sandbox, frontEnd: 'mcp' }) };
  }
}
