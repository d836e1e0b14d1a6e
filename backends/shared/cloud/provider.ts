import type { Readable } from 'node:stream';
import type { Channel } from '../../contract.ts';

/** A sandbox for as long as it stays awake. */
export interface CloudMachine {
  /** Runs a short script of Cordon's own, which is safe to repeat, and gives its stdout whatever its exit code. */
  run(script: string): Promise<string>;
  /** Starts a `sh`. Resolves to `asleep` if the provider has stopped or removed the sandbox meanwhile. */
  shell(): Promise<Channel | 'asleep'>;
  /** By the provider's file API. */
  upload(path: string, content: Readable): Promise<void>;
  download(path: string): Promise<AsyncIterable<Uint8Array>>;
  /** Stops the bill and keeps the files. */
  hibernate(): Promise<void>;
  /** Ends this process's timers and connections, and leaves the sandbox as it is. Harmless the second time. */
  release(): void;
}

/** One sandbox at one provider, known by `sandboxName`. Every method rejects with a `CordonError`. */
export interface Provider {
  /** Such as `Vercel`. */
  title: string;
  /** See `Target`. */
  label: string;
  textOnly: boolean;
  /** Never makes two. If a sandbox of this name is there already, it gives that one. */
  create(signal: AbortSignal): Promise<CloudMachine>;
  /** Finds the sandbox and wakes it if it sleeps. Undefined if there is none, or if its files have expired. */
  wake(signal: AbortSignal): Promise<CloudMachine | undefined>;
  /** Removes the sandbox and its snapshots, also after a `create` that failed. Harmless when there is none. */
  remove(): Promise<void>;
}
