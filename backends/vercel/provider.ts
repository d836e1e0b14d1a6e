import type { Sandbox } from '@vercel/sandbox';
import {
  type CloudMachine,
  ignoreStatus,
  isTransient,
  keepMs,
  lingerMs,
  type Provider,
  type SandboxRequest,
  sandboxLabels,
  sandboxName,
} from '../kit.ts';
import { GONE, IN_TRANSITION, limited, NOT_FOUND, type VercelApi } from './api.ts';
import { VercelMachine } from './machine.ts';
import { cpusOf, networkPolicyOf, type VercelOptions } from './options.ts';

export class VercelProvider implements Provider {
  readonly title = 'Vercel';
  readonly textOnly = true;
  readonly label: string;
  readonly #api: VercelApi;
  readonly #options: VercelOptions;
  readonly #request: SandboxRequest;
  readonly #name: string;

  constructor(api: VercelApi, options: VercelOptions, request: SandboxRequest) {
    this.#api = api;
    this.#options = options;
    this.#request = request;
    this.#name = sandboxName(request);
    this.label = options.image ?? options.runtime ?? 'vercel/sandbox/universal';
  }

  async create(signal: AbortSignal): Promise<CloudMachine> {
    const api = this.#api;
    const attempt = async (tries: number): Promise<Sandbox> => {
      const made = tries > 0 ? await api.find(this.#name, signal) : undefined;
      // Not cancellable: a sandbox whose answer we did not wait for might appear after we had looked to remove it.
      return made ?? api.sdk.Sandbox.create({ ...api.access, ...limited(), ...this.#specification() });
    };
    const sandbox = await api.call('create the sandbox', attempt, { signal }).catch(async (error: unknown) => {
      // The name may have been taken a moment ago, by another Cordon or by a request of ours that seemed lost.
      const taken = ignoreStatus(400, 409)(error) ?? (await api.find(this.#name, signal));
      if (taken) return taken;
      throw error;
    });
    return this.#hold(sandbox);
  }

  async wake(signal: AbortSignal): Promise<CloudMachine | undefined> {
    const api = this.#api;
    const found = await api.find(this.#name, signal);
    if (found?.status === 'running' || found?.status === 'pending') return this.#hold(found);
    // One that kept no files would resume, and be empty.
    if (!found?.persistent) return undefined;
    const resume = () => api.sdk.Sandbox.get({ ...api.access, ...limited(), name: this.#name, resume: true });
    const woken = await api
      .call('wake the sandbox', resume, {
        signal,
        repeatIf: (failure) => isTransient(failure) || failure.status === IN_TRANSITION,
      })
      .catch(ignoreStatus(NOT_FOUND, GONE));
    return woken && this.#hold(woken);
  }

  remove(): Promise<void> {
    return this.#api.remove(this.#name);
  }

  async #hold(sandbox: Sandbox): Promise<CloudMachine> {
    const { notice } = this.#request;
    const machine = new VercelMachine(this.#api, sandbox, {
      notice,
      lingerMs: lingerMs(this.#request, this.#options.lease),
    });
    // One that was found running may be close to its deadline.
    await machine.extend().catch(() => {});
    return machine;
  }

  #specification() {
    const [options, request] = [this.#options, this.#request];
    const vcpus = cpusOf(options);
    return {
      name: this.#name,
      tags: sandboxLabels(request),
      ...(options.runtime === undefined ? { image: options.image } : { runtime: options.runtime }),
      region: options.region,
      resources: vcpus === undefined ? undefined : { vcpus },
      networkPolicy: networkPolicyOf(request.network),
      timeout: lingerMs(request, options.lease),
      persistent: request.session !== null,
      snapshotExpiration: keepMs(request, options.keep),
      keepLastSnapshots: { count: 1 },
    };
  }
}
