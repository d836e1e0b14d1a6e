import { withOrigin } from '../../audit/origin.ts';
import { CordonError, messageOf } from '../../base/errors.ts';
import type { Message, Model } from '../../model/types.ts';
import { NO_USAGE, sumUsage } from '../../model/usage.ts';
import type { UsageLine } from '../../model/usage-log.ts';
import { openRuntime, type Runtime, type RuntimeOptions, type UsageEvent } from '../../runtime/runtime.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import { syncWorkspace } from '../../workspace/sync/attach.ts';
import { type AgentOptions, openAgent, type StoredAgent, withModelName } from '../open.ts';
import type { AgentResult, SendOptions } from '../types.ts';
import { openConversations } from './conversations.ts';

export type ConversationOptions = Omit<RuntimeOptions, 'signal'> &
  Pick<AgentOptions, 'frontEnd' | 'tools' | 'instructions'> & {
    /** A stored conversation's id, or true for the last chat or run in this workspace. */
    resume?: string | true | undefined;
    /** A name, in place of the config's `model.default`. */
    model?: string | undefined;
  };

type Stored = { id: string; messages: readonly Message[] };

/** Schedules, jobs and a gateway's users work in the same workspace, and may have done so last. */
const AT_THE_TERMINAL = ['chat', 'run'];

/** It starts no sandbox, so a missing model or a wrong id is reported before anything costs time or money. */
export async function openConversation(options: ConversationOptions): Promise<LiveConversation> {
  const runtime = await openRuntime(withModelName(options));
  try {
    const model = await runtime.openModel('main');
    return new LiveConversation(options, runtime, model, findStored(runtime, options));
  } catch (error) {
    await runtime.close();
    throw error;
  }
}

function findStored(runtime: Runtime, { resume, onNotice }: ConversationOptions): Stored | undefined {
  if (resume === undefined) return undefined;
  const { workspace } = runtime.settings;
  const conversations = openConversations(runtime.store, runtime.redact);
  const id = resume === true ? conversations.list({ workspace, frontEnds: AT_THE_TERMINAL, limit: 1 })[0]?.id : resume;
  if (id === undefined) {
    const message = `There is no conversation to resume in ${workspace}. Give an id, or leave out --resume.`;
    throw new CordonError('NOT_FOUND', message);
  }
  const stored = conversations.resume(id);
  if (stored.workspace !== workspace) {
    onNotice?.(`This conversation was begun in ${stored.workspace}, but its commands now run in ${workspace}.`);
  }
  return stored;
}

/** One conversation with its runtime, sandbox and agent. It does one thing at a time, and refuses a second. */
export class LiveConversation {
  /** When it was opened, and every sandbox that it has had since: together they find its part of the audit. */
  readonly opened = Date.now();
  readonly sandboxIds: string[] = [];
  readonly #options: ConversationOptions;
  readonly #closing = new AbortController();
  #runtime: Runtime;
  #model: Model;
  #sandbox: InternalSandbox | undefined;
  #agent: StoredAgent | undefined;
  /** What the next agent goes on from. */
  #stored: Stored | undefined;
  #usage: UsageLine[] = [];
  #news: string[] = [];
  #busy: Promise<unknown> | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: ConversationOptions, runtime: Runtime, model: Model, stored: Stored | undefined) {
    this.#options = options;
    this.#runtime = runtime;
    this.#model = model;
    this.#stored = stored;
    runtime.onUsage(this.#count);
  }

  /** Undefined until there is a message to resume from. */
  get id(): string | undefined {
    return this.#agent?.messages.length ? this.#agent.conversationId : this.#stored?.id;
  }

  get messages(): readonly Message[] {
    return (this.#agent ?? this.#stored)?.messages ?? [];
  }

  /** Another one after `switchBackend`. */
  get runtime(): Runtime {
    return this.#runtime;
  }

  get model(): Model {
    return this.#model;
  }

  /** By role and model, since it was opened or started anew. */
  get usage(): readonly UsageLine[] {
    return this.#usage;
  }

  /** Gives `work` the sandbox and the agent, which are opened on first use. */
  use<T>(
    work: (parts: { sandbox: InternalSandbox; agent: StoredAgent }) => T | Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    return this.#exclusively(signal, async (either) => {
      this.#sandbox ??= await this.#openSandbox(this.#runtime, either);
      this.#agent ??= await this.#openAgent(this.#sandbox, either);
      const parts = { sandbox: this.#sandbox, agent: this.#agent };
      return withOrigin({ conversation: parts.agent.conversationId }, () => work(parts));
    });
  }

  /** A workspace that is a copy gets the user's edits first, and gives back its own after. */
  send(text: string, options: SendOptions = {}): Promise<AgentResult> {
    return this.use(async ({ agent }) => {
      await this.#sync(options.signal);
      const news = this.#news.splice(0).map((each) => `[${each}]\n`);
      try {
        return await agent.send(news.join('') + text, options);
      } finally {
        // What a stopped or failed turn did comes back too. Closing does this by itself.
        if (!this.#closing.signal.aborted) await this.#sync().catch(this.#report);
      }
    }, options.signal);
  }

  /** The model gets this with the next message: something changed that it could not have seen. */
  tellModel(news: string): void {
    if (this.messages.length > 0) this.#news.push(news);
  }

  /** The sandbox and what runs in it stay. A failure changes nothing. */
  switchModel(name: string, provider?: string): Promise<void> {
    return this.#exclusively(undefined, async () => {
      const { settings } = this.#runtime;
      const { models } = settings;
      // Nothing of the old provider's follows to a new one, least of all its key.
      settings.models = { ...models, main: provider ? { model: name, provider } : { ...models.main, model: name } };
      try {
        this.#model = await this.#runtime.openModel('main');
      } catch (error) {
        settings.models = models;
        throw error;
      }
    });
  }

  /** The old sandbox closes only once the new one is open, so a failure changes nothing. */
  switchBackend(backend: string, signal?: AbortSignal): Promise<void> {
    return this.#exclusively(signal, async (either) => {
      if (this.#options.session !== undefined) {
        throw new CordonError('UNSUPPORTED', 'A session stays on its backend. Start again without --session.');
      }
      await this.#sync(either).catch(this.#report);
      const runtime = await openRuntime({ ...this.#options, backend });
      try {
        runtime.settings.models = this.#runtime.settings.models;
        const model = await runtime.openModel('main');
        const sandbox = await this.#openSandbox(runtime, either);
        await this.#release().catch(this.#report);
        [this.#runtime, this.#model, this.#sandbox] = [runtime, model, sandbox];
      } catch (error) {
        await runtime.close();
        throw error;
      }
      runtime.onUsage(this.#count);
      this.tellModel(`The user moved the work to a new sandbox, on ${backend}. Shell state and processes are gone.`);
    });
  }

  /** An empty conversation in the same sandbox. The old one stays in the store. */
  startAnew(): Promise<void> {
    return this.#exclusively(undefined, async () => {
      await this.#closeAgent();
      [this.#stored, this.#usage, this.#news] = [undefined, [], []];
    });
  }

  /** Cancels what is running. */
  close(): Promise<void> {
    this.#closing.abort();
    this.#closed ??= Promise.allSettled([this.#agent?.close(), this.#busy]).then(() => this.#release());
    return this.#closed;
  }

  async #exclusively<T>(signal: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.#closing.signal.aborted) throw new CordonError('CLOSED', 'The conversation is closed. Open another.');
    if (this.#busy) throw new CordonError('CONFLICT', 'The conversation is busy. Wait for the turn, or stop it.');
    const done = work(AbortSignal.any([this.#closing.signal, ...(signal ? [signal] : [])]));
    this.#busy = done;
    try {
      return await done;
    } finally {
      this.#busy = undefined;
    }
  }

  async #sync(signal?: AbortSignal): Promise<void> {
    const synced = this.#sandbox && (await syncWorkspace(this.#sandbox, signal));
    for (const text of synced?.notices ?? []) this.#options.onNotice?.(text);
  }

  readonly #report = (error: unknown): void => this.#options.onNotice?.(messageOf(error));

  async #openSandbox(runtime: Runtime, signal: AbortSignal): Promise<InternalSandbox> {
    const sandbox = await runtime.openSandbox({ signal });
    this.sandboxIds.push(sandbox.info.id);
    return sandbox;
  }

  #openAgent(sandbox: InternalSandbox, signal: AbortSignal): Promise<StoredAgent> {
    const { frontEnd, tools, instructions, onNotice } = this.#options;
    const current = (): Model => this.#model;
    const model: Model = {
      get name() {
        return current().name;
      },
      get contextLength() {
        return current().contextLength;
      },
      servedContext: async (cancel) => current().servedContext?.(cancel),
      complete: (request) => current().complete(request),
    };
    const resume = this.#stored?.id;
    return openAgent(this.#runtime, { sandbox, frontEnd, tools, instructions, model, resume, signal, onNotice });
  }

  async #closeAgent(): Promise<void> {
    const { id, messages } = this;
    const agent = this.#agent;
    this.#stored = id === undefined ? undefined : { id, messages };
    this.#agent = undefined;
    await agent?.close();
  }

  async #release(): Promise<void> {
    try {
      await this.#closeAgent();
    } finally {
      await Promise.resolve(this.#sandbox?.close()).finally(this.#runtime.close);
    }
  }

  readonly #count = ({ role, model, usage }: UsageEvent): void => {
    let line = this.#usage.find((each) => each.role === role && each.model === model);
    if (!line) {
      line = { role, model, requests: 0, ...NO_USAGE };
      this.#usage.push(line);
    }
    Object.assign(line, sumUsage(line, usage), { requests: line.requests + 1 });
  };
}
