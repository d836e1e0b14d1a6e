import type { Readable } from 'node:stream';
import { CordonError, messageOf } from '../../../src/base/errors.ts';
import type { Channel, SandboxRequest, Target, TerminalBackend } from '../../contract.ts';
import { confinedHarms } from '../harms.ts';
import {
  forgetSession,
  type Inspection,
  inSessionTurn,
  inspect,
  newMarker,
  recallSession,
  rememberSession,
} from './identity.ts';
import { LogChannel } from './log-channel.ts';
import type { CloudMachine, Provider } from './provider.ts';

/** A shell of Cordon's holds its queue of requests open for as long as it lives, at work or not. */
const IN_USE = "ls -l /proc/[0-9]*/fd 2>/dev/null | grep -q '/[.]cordon-[0-9a-f]*/requests$' && echo in-use";

export type CloudSettings = { lease: number; env?: Record<string, string> | undefined };

/** The life of a sandbox at any provider: create, hibernate, wake as the same one or not at all, remove. */
export class CloudBackend implements TerminalBackend {
  readonly #request: SandboxRequest;
  readonly #settings: CloudSettings;
  readonly #connect: () => Promise<Provider>;
  readonly #stopping = new AbortController();
  readonly #logs = new Set<LogChannel>();
  #provider: Provider | undefined;
  #machine: CloudMachine | undefined;
  #marker: string | undefined;
  /** True while there may be a sandbox that must not outlive this object. */
  #disposable = false;
  #changing: Promise<unknown> = Promise.resolve();
  #stopped: Promise<void> | undefined;

  /** `connect` loads the SDK and checks the credentials. It makes no sandbox. */
  constructor(request: SandboxRequest, settings: CloudSettings, connect: () => Promise<Provider>) {
    this.#request = request;
    this.#settings = settings;
    this.#connect = connect;
  }

  async start(signal?: AbortSignal): Promise<Target> {
    const cancelled = signal ? AbortSignal.any([signal, this.#stopping.signal]) : this.#stopping.signal;
    try {
      return await this.#inTurn(() => this.#start(cancelled));
    } catch (cause) {
      const error = cancelled.aborted ? new CordonError('CANCELLED', 'Cancelled.', { cause }) : cause;
      await this.stop();
      throw error;
    }
  }

  async spawn(): Promise<Channel> {
    for (let tries = 0; tries < 2; tries++) {
      const machine = await this.#awake();
      const channel = await machine.shell();
      if (channel instanceof LogChannel) {
        this.#logs.add(channel);
        void channel.closed.then(() => this.#logs.delete(channel));
      }
      if (channel !== 'asleep') return channel;
      machine.release();
      if (this.#machine === machine) this.#machine = undefined;
    }
    throw new CordonError('BACKEND_FAILED', `${this.#provider?.title} stopped the sandbox as soon as it had woken.`);
  }

  async refresh(): Promise<boolean> {
    if (![...this.#logs].some((log) => log.worn)) return false;
    this.#logs.clear();
    this.#request.notice(
      "The sandbox's shells were renewed after much output, which ends what they had started with &.",
    );
    return true;
  }

  async upload(path: string, content: Readable): Promise<void> {
    await (await this.#awake()).upload(path, content);
  }

  async download(path: string): Promise<AsyncIterable<Uint8Array>> {
    return (await this.#awake()).download(path);
  }

  suspend(): Promise<void> {
    return this.#inTurn(() => this.#hibernate());
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    this.#stopped ??= this.#inTurn(() => (this.#disposable ? this.#remove() : this.#hibernate()));
    return this.#stopped;
  }

  /** The running sandbox, woken if it must be. */
  #awake(): Promise<CloudMachine> {
    return this.#inTurn(async () => {
      const { signal } = this.#stopping;
      const provider = this.#provider;
      if (!provider || signal.aborted) throw new CordonError('CLOSED', 'The sandbox is not running.');
      return this.#machine ?? (await inSessionTurn(this.#request, signal, () => this.#wake(provider, signal))).machine;
    });
  }

  /** A command that arrives while the sandbox is falling asleep must wait, and then wake it. */
  #inTurn<Result>(change: () => Promise<Result>): Promise<Result> {
    const result = this.#changing.then(change);
    this.#changing = result.catch(() => {});
    return result;
  }

  async #start(signal: AbortSignal): Promise<Target> {
    const request = this.#request;
    const provider = await this.#connect();
    this.#provider = provider;
    const { home, workspace, resumed } = await inSessionTurn(request, signal, () =>
      this.#wakeOrCreate(provider, signal),
    );
    return {
      label: provider.label,
      workspace,
      workspaceKind: 'copy',
      resumed,
      enforced: { filesystem: true, network: request.network !== 'open', processes: true },
      env: { HOME: home, ...this.#settings.env },
      textOnly: provider.textOnly,
      batchWrites: true,
      leaseSeconds: Math.ceil(this.#settings.lease / 1000),
      possibleHarms: confinedHarms(request.network),
      containerMounts: [],
    };
  }

  async #wakeOrCreate(provider: Provider, signal: AbortSignal): Promise<Inspection & { resumed: boolean }> {
    this.#marker = await recallSession(this.#request);
    signal.throwIfAborted();
    if (this.#marker !== undefined) return { ...(await this.#wake(provider, signal)), resumed: true };
    try {
      return await this.#create(provider, signal);
    } catch (error) {
      // Now, while it is still this process's turn: the next one makes a sandbox of the same name.
      if (this.#disposable) await this.#remove();
      throw error;
    }
  }

  async #create(provider: Provider, signal: AbortSignal): Promise<Inspection & { resumed: boolean }> {
    const request = this.#request;
    // A process that was killed as it made the sandbox may have left one.
    const found = request.session === null ? undefined : await provider.wake(signal);
    this.#disposable = found === undefined;
    if (!found) await rememberSession(request, undefined);
    const machine = found ?? (await provider.create(signal));
    this.#machine = machine;
    const offered = newMarker();
    const inspection = await inspect((script) => machine.run(script), request, offered);
    const resumed = inspection.marker !== offered;
    if (resumed && request.session !== null) this.#disposable = false;
    signal.throwIfAborted();
    await rememberSession(request, inspection.marker);
    this.#marker = inspection.marker;
    this.#disposable = request.session === null;
    return { ...inspection, resumed };
  }

  async #wake(provider: Provider, signal: AbortSignal): Promise<Inspection & { machine: CloudMachine }> {
    const machine = await provider.wake(signal);
    if (!machine) throw sandboxGone(this.#request, `has expired or was removed at ${provider.title}`);
    try {
      const inspection = await inspect((script) => machine.run(script), this.#request);
      if (inspection.marker === this.#marker) {
        this.#machine = machine;
        return { ...inspection, machine };
      }
    } catch (error) {
      machine.release();
      throw error;
    }
    await machine.hibernate().catch(() => {});
    machine.release();
    throw sandboxGone(this.#request, `has expired at ${provider.title}, which gave another in its place`);
  }

  async #hibernate(): Promise<void> {
    const machine = this.#machine;
    if (!machine) return;
    this.#machine = undefined;
    try {
      // Another Cordon may be at work in the same session. The last one to leave puts it to sleep.
      const shared = this.#request.session !== null && (await machine.run(IN_USE).catch(() => '')).includes('in-use');
      if (!shared) await machine.hibernate();
    } catch (error) {
      this.#request.notice(`The sandbox could not be put to sleep, and will stop by itself. ${messageOf(error)}`);
    } finally {
      machine.release();
    }
  }

  async #remove(): Promise<void> {
    const machine = this.#machine;
    this.#machine = undefined;
    this.#disposable = false;
    machine?.release();
    try {
      await this.#provider?.remove();
      await forgetSession(this.#request);
    } catch (error) {
      // A create that was refused has said all there is to say.
      if (machine || this.#marker)
        this.#request.notice(`The sandbox could not be removed, and will end by itself. ${messageOf(error)}`);
    }
  }
}

/** `what` continues "The sandbox …". */
function sandboxGone({ session }: Pick<SandboxRequest, 'session'>, what: string): CordonError {
  const [subject, fix] =
    session === null
      ? ['The sandbox', 'Start again to get a new one.']
      : [`The sandbox of session ${session}`, `Run \`cordon stop ${session}\`, and the next use starts a new one.`];
  return new CordonError('BACKEND_FAILED', `${subject} ${what}, and its files are gone. ${fix}`);
}
