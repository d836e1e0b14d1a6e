import type { Image, Sandbox, SandboxCreateParams } from 'modal';
import { type CloudMachine, lingerMs, type Provider, type SandboxRequest, sandboxLabels, sandboxName } from '../kit.ts';
import type { ModalApi } from './api.ts';
import { type MachineParts, ModalMachine } from './machine.ts';
import { type ModalOptions, networkOf, resourcesOf } from './options.ts';
import { mainCommand } from './scripts.ts';
import { deleteSnapshots, exitSnapshotOf, type SessionEntry, SnapshotLog } from './snapshots.ts';

/** Modal's longest. It cannot be extended later. */
const LIFETIME_MS = 24 * 60 * 60_000;
const CREATE_GRACE_MS = 3000;

/** A create that is dropped at once may still succeed, after the search for what to remove. */
async function withGrace<Result>(signal: AbortSignal, work: (later: AbortSignal) => Promise<Result>): Promise<Result> {
  signal.throwIfAborted();
  const later = new AbortController();
  const abortLater = (): void => void setTimeout(() => later.abort(), CREATE_GRACE_MS).unref();
  signal.addEventListener('abort', abortLater);
  try {
    return await work(later.signal);
  } finally {
    signal.removeEventListener('abort', abortLater);
  }
}

/** Modal has no sleeping sandboxes: to wake is to create another, under the same name, from a snapshot. */
export class ModalProvider implements Provider {
  readonly title = 'Modal';
  readonly textOnly = false;
  readonly label: string;
  readonly #parts: MachineParts;
  readonly #name: string;
  readonly #params: SandboxCreateParams;
  #askedToCreate = false;

  constructor(api: ModalApi, options: ModalOptions, request: SandboxRequest) {
    const lingerSeconds = Math.ceil(lingerMs(request, options.lease) / 1000);
    this.label = options.image;
    this.#parts = { api, request, lingerSeconds, log: new SnapshotLog(request.stateDir) };
    this.#name = sandboxName(request);
    this.#params = {
      name: this.#name,
      tags: sandboxLabels(request),
      command: mainCommand(lingerSeconds),
      timeoutMs: LIFETIME_MS,
      idleTimeoutMs: lingerSeconds * 1000,
      ...resourcesOf(options),
      ...networkOf(request.network),
      ...(request.session === null ? {} : { experimentalOptions: { enable_exit_snapshot: true } }),
    };
  }

  async create(signal: AbortSignal): Promise<CloudMachine> {
    const { api } = this.#parts;
    const app = await api.app(signal);
    const build = (): Promise<Image> => api.client.images.fromRegistry(this.label).build(app);
    return this.#use(await this.#boot(await api.call(`prepare the image ${this.label}`, build, signal), signal));
  }

  async wake(signal: AbortSignal): Promise<CloudMachine | undefined> {
    const { api, log, request } = this.#parts;
    const latest = await log.latest();
    const running = await api.running(this.#name, signal);
    if (running) return this.#use(running);
    const image = latest && (await this.#filesOf(latest, signal));
    if (!image) return undefined;
    const sandbox = await this.#boot(image, signal);
    if (latest.state === 'awake') {
      request.notice('Modal had stopped the sandbox. Its files are kept, and its processes have ended.');
    }
    return this.#use(sandbox);
  }

  async remove(): Promise<void> {
    const { api, log, request } = this.#parts;
    if (!this.#askedToCreate) return;
    const sandbox = await api.running(this.#name);
    if (sandbox) await api.terminate(sandbox);
    if (request.session !== null || (await log.read()).some(({ image }) => image)) {
      await deleteSnapshots(api, log);
    }
  }

  /** Never an earlier sandbox's files, which would undo the work since without a word. */
  async #filesOf({ sandbox, image: saved }: SessionEntry, signal: AbortSignal): Promise<Image | undefined> {
    const { api, log, request } = this.#parts;
    const unlessSaved = (error: unknown): undefined => {
      if (saved === undefined || signal.aborted) throw error;
    };
    // It comes first, since another process may have written between Cordon's own snapshot and the end.
    const atExit = request.session === null ? undefined : await exitSnapshotOf(api, sandbox, signal).catch(unlessSaved);
    if (atExit) await log.add('exit', sandbox, atExit);
    for (const id of [atExit, saved]) {
      const image = id && (await api.find("fetch the sandbox's files", () => api.client.images.fromId(id), signal));
      if (image) return image;
    }
    return undefined;
  }

  /** Modal allows one running sandbox of a name, so a repeat of a create that did succeed finds it and makes none. */
  async #boot(image: Image, signal: AbortSignal): Promise<Sandbox> {
    const { api } = this.#parts;
    const app = await api.app(signal);
    const create = (): Promise<Sandbox> =>
      api.client.sandboxes.create(app, image, this.#params).catch(async (error: unknown) => {
        const existing = error instanceof api.sdk.AlreadyExistsError && (await api.running(this.#name, signal));
        if (existing) return existing;
        throw error;
      });
    this.#askedToCreate = true;
    return withGrace(signal, (later) => api.call('create a sandbox', create, later));
  }

  async #use(sandbox: Sandbox): Promise<CloudMachine> {
    await this.#parts.log.add('awake', sandbox.sandboxId);
    return new ModalMachine(sandbox, this.#parts);
  }
}
