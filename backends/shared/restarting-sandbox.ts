import { CordonError } from '../../src/base/errors.ts';
import type { Channel, HostProxy } from '../contract.ts';
import type { Keeper } from './init.ts';

/** One life of a sandbox: its mounts are fixed, so a change on the host calls for the next one. */
export type Generation = { keeper: Keeper; changed(): Promise<string | undefined> | string | undefined };

/** Gives a generation its way to the proxy, if there is one. When that fails, the generation is stopped. */
export async function withRelay(generation: Generation, proxy: HostProxy | undefined): Promise<Generation> {
  if (!proxy) return generation;
  const { keeper } = generation;
  try {
    const relay = await proxy.connect(() => keeper.spawnServant());
    return {
      keeper,
      async changed() {
        if (keeper.alive) await relay.revive();
        return generation.changed();
      },
    };
  } catch (error) {
    await keeper.stop();
    throw error;
  }
}

/** Keeps a sandbox usable for hours: builds it anew when it dies, or when its mounts no longer protect. */
export class KeptSandbox {
  readonly #build: (signal: AbortSignal) => Promise<Generation>;
  readonly #notice: (text: string) => void;
  readonly #keepers = new Set<Keeper>();
  readonly #stopping = new AbortController();
  #current: Generation | undefined;
  #building: Promise<Generation> | undefined;

  constructor(build: (signal: AbortSignal) => Promise<Generation>, notice: (text: string) => void) {
    this.#build = build;
    this.#notice = notice;
  }

  async start(signal?: AbortSignal): Promise<void> {
    const cancel = () => this.#stopping.abort();
    if (signal?.aborted) throw new CordonError('CANCELLED', 'Starting the sandbox was cancelled.');
    signal?.addEventListener('abort', cancel);
    await this.#generation().finally(() => signal?.removeEventListener('abort', cancel));
  }

  async spawn(): Promise<Channel | 'busy'> {
    try {
      return await this.#spawnOnce();
    } catch (error) {
      // A dying sandbox loses its shells a moment before it is known to have ended.
      if (this.#current?.keeper.alive !== false) throw error;
      return this.#spawnOnce();
    }
  }

  async #spawnOnce(): Promise<Channel | 'busy'> {
    if (this.#current && !this.#current.keeper.alive && !this.#stopping.signal.aborted) {
      this.#current = undefined;
      this.#notice('The sandbox had ended, so a new one was started. Its files are kept, but no process.');
    }
    const generation = await this.#generation();
    const channel = await generation.keeper.spawn();
    if (generation === this.#current || channel === 'busy') return channel;
    // It was retired while this shell was starting.
    channel.destroy();
    return this.spawn();
  }

  async refresh(): Promise<boolean> {
    const generation = this.#current;
    const change = await generation?.changed();
    if (!generation || !change) return false;
    if (generation === this.#current) {
      this.#current = undefined;
      generation.keeper.retire();
      this.#notice(
        `${change}, so the sandbox was rebuilt to keep its protections. Files are kept. Processes started before ` +
          'now end with their shell, and until then lack that protection.',
      );
    }
    return true;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#building?.catch(() => {});
    await Promise.all([...this.#keepers].map((keeper) => keeper.stop()));
  }

  async #generation(): Promise<Generation> {
    if (this.#stopping.signal.aborted) throw new CordonError('CLOSED', 'The sandbox has been closed.');
    if (this.#current) return this.#current;
    this.#building ??= this.#build(this.#stopping.signal)
      .then((generation) => {
        this.#keepers.add(generation.keeper);
        void generation.keeper.closed.then(() => this.#keepers.delete(generation.keeper));
        this.#current = generation;
        return generation;
      })
      .finally(() => {
        this.#building = undefined;
      });
    return this.#building;
  }
}
