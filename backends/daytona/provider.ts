import { setTimeout as delay } from 'node:timers/promises';
import type { Sandbox } from '@daytona/sdk';
import {
  type CloudMachine,
  CordonError,
  ignoreStatus,
  keepMs,
  lingerMs,
  type Provider,
  RequestFailed,
  type SandboxRequest,
  sandboxLabels,
  sandboxName,
} from '../kit.ts';
import { BAD_REQUEST, CONFLICT, type DaytonaApi, NOT_FOUND, whileBusy } from './api.ts';
import { type DaytonaLifetime, DaytonaMachine } from './machine.ts';
import { type DaytonaOptions, type NetworkSettings, networkSettingsOf, resourcesOf } from './options.ts';

/** The first use of an image builds it, and an archived sandbox comes back from cold storage. */
const START_LIMIT_SECONDS = 900;
const POLL_MS = 250;
const SLOW_POLLS = 40;
const ASLEEP = ['stopped', 'archived', 'archiving', 'paused'];
const BROKEN = ['error', 'build_failed'];

const minutes = (milliseconds: number): number => Math.ceil(milliseconds / 60_000);

export class DaytonaProvider implements Provider {
  readonly title = 'Daytona';
  readonly textOnly = true;
  readonly label: string;
  readonly #api: DaytonaApi;
  readonly #options: DaytonaOptions;
  readonly #request: SandboxRequest;
  readonly #name: string;
  readonly #upkeep: DaytonaLifetime;

  constructor(api: DaytonaApi, options: DaytonaOptions, request: SandboxRequest) {
    this.#api = api;
    this.#options = options;
    this.#request = request;
    this.#name = sandboxName(request);
    this.label = options.image;
    this.#upkeep = {
      lingerMinutes: minutes(lingerMs(request, options.lease)),
      keepMinutes: minutes(keepMs(request, options.keep)),
      notice: request.notice,
    };
  }

  async create(signal: AbortSignal): Promise<CloudMachine> {
    const attempt = async (tries: number): Promise<Sandbox | undefined> => {
      const made = tries > 0 ? await this.#api.find(this.#name, signal) : undefined;
      return made ?? this.#createUnless(signal);
    };
    const created = await this.#api
      .call('create the sandbox', attempt, { signal })
      .catch(ignoreStatus(CONFLICT))
      .catch(explainRefusedNetwork);
    const sandbox = created?.state === 'started' ? created : await this.#awaitStarted(signal);
    if (!sandbox) throw new CordonError('BACKEND_FAILED', 'Daytona removed the sandbox as it was starting. Try again.');
    return this.#hold(sandbox);
  }

  async wake(signal: AbortSignal): Promise<CloudMachine | undefined> {
    const sandbox = await this.#awaitStarted(signal);
    if (sandbox && this.#request.session === null)
      await this.#api.call('wake the sandbox', () => sandbox.setAutoDeleteInterval(0), { signal });
    return sandbox && this.#hold(sandbox);
  }

  remove(): Promise<void> {
    return this.#api.remove(this.#name);
  }

  /** The SDK's create cannot be cancelled. Once cancelled, this waits only until there is a sandbox to remove. */
  async #createUnless(signal: AbortSignal): Promise<Sandbox> {
    const creating = this.#api.client.create(this.#specification(), { timeout: START_LIMIT_SECONDS });
    const settled = creating.catch(() => {}).then(() => true);
    for (let polls = 1; !(await Promise.race([settled, delay(POLL_MS, false, { ref: false })])); polls++) {
      if (polls === SLOW_POLLS) this.#request.progress(`Waiting for Daytona to prepare ${this.label}`);
      if (signal.aborted && (await this.#api.find(this.#name))) signal.throwIfAborted();
    }
    return creating;
  }

  async #awaitStarted(signal: AbortSignal): Promise<Sandbox | undefined> {
    const api = this.#api;
    const deadline = Date.now() + START_LIMIT_SECONDS * 1000;
    const look = async (): Promise<Sandbox | undefined> => {
      const sandbox = await api.find(this.#name, signal);
      if (sandbox && ASLEEP.includes(sandbox.state ?? ''))
        await unlessCancelled(sandbox.start(START_LIMIT_SECONDS), signal);
      return sandbox;
    };
    for (;;) {
      const sandbox = await api
        .call('wake the sandbox', look, { signal, repeatIf: whileBusy })
        .catch(ignoreStatus(NOT_FOUND));
      if (!sandbox || sandbox.state === 'started') return sandbox;
      if (BROKEN.includes(sandbox.state ?? '') || Date.now() > deadline) {
        const reason = sandbox.errorReason ?? 'no reason given';
        throw new CordonError(
          'BACKEND_FAILED',
          `Daytona could not start ${this.#name}, whose state is ${sandbox.state}: ${reason}`,
        );
      }
      await delay(POLL_MS, undefined, { signal });
    }
  }

  #hold(sandbox: Sandbox): CloudMachine {
    const asked = Object.keys(networkSettingsOf(this.#request.network)) as (keyof NetworkSettings)[];
    // A server older than the SDK drops a setting that it does not know.
    if (asked.some((setting) => !sandbox[setting]))
      throw new CordonError(
        'UNSUPPORTED',
        'Daytona did not apply policy.network. Set it to open, or use another backend.',
      );
    return new DaytonaMachine(this.#api, sandbox, this.#upkeep);
  }

  #specification() {
    const [options, request] = [this.#options, this.#request];
    return {
      name: this.#name,
      labels: sandboxLabels(request),
      image: options.image,
      resources: resourcesOf(options),
      ...networkSettingsOf(request.network),
      autoStopInterval: this.#upkeep.lingerMinutes,
      autoDeleteInterval: request.session === null ? 0 : this.#upkeep.keepMinutes,
      // As late as can be, so that it is deleted first: only a stopped sandbox is deleted by itself.
      autoArchiveInterval: 0,
    };
  }
}

function unlessCancelled(work: Promise<void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const cancel = (): void => reject(signal.reason);
    signal.addEventListener('abort', cancel);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', cancel));
  });
}

function explainRefusedNetwork(error: unknown): never {
  if (!(error instanceof RequestFailed && error.status === BAD_REQUEST && /network access/i.test(error.message)))
    throw error;
  throw new CordonError(
    'UNSUPPORTED',
    "Daytona cannot enforce policy.network here: on its tiers 1 and 2 the organisation's own rules always apply. " +
      'Set policy.network to open, or move to a higher tier.',
    { cause: error },
  );
}
