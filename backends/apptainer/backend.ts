import { join } from 'node:path';
import {
  type Channel,
  CordonError,
  type HostProxy,
  type Instance,
  killGroup,
  onceEach,
  openStateFolder,
  type RefusedHost,
  RestartingSandbox,
  SandboxInit,
  type SandboxRequest,
  type StartFailure,
  type StateFolder,
  startProcess,
  type Target,
  type TerminalBackend,
  withRelay,
} from '../kit.ts';
import { type Binds, prepareBinds } from './binds.ts';
import { execArguments } from './command.ts';
import { type ApptainerOptions, isUri } from './options.ts';
import { findApptainer, programEnvironment, requireFiles } from './program.ts';
import { rootLayers } from './root-layer.ts';
import { isRoot, ROOT_WARNING, refuseWhatApptainerCannot, traitsOf } from './traits.ts';

/** The first start may download an image, or unpack one where it cannot be mounted. */
const START_LIMIT_MS = 30 * 60_000;

function explain({ said, timedOut }: StartFailure, image: string): CordonError {
  const why = timedOut ? 'it took over half an hour' : said.replace(/^FATAL:\s*/gm, '') || 'it ended without a word';
  const fix = /setsid.*not found|\/bin\/sh.*(not found|no such file)/i.test(said)
    ? 'The image needs /bin/sh and setsid, from util-linux or BusyBox.'
    : `Check that \`apptainer exec --containall ${image} true\` works for you.`;
  return new CordonError('BACKEND_FAILED', `Apptainer could not start ${image}: ${why}. ${fix}`);
}

export class ApptainerBackend implements TerminalBackend {
  readonly #options: ApptainerOptions;
  readonly #request: SandboxRequest;
  readonly #notice: (text: string) => void;
  #running: { sandbox: RestartingSandbox; state: StateFolder } | undefined;
  #binds: Binds | undefined;
  #proxy: HostProxy | undefined;

  constructor(options: ApptainerOptions, request: SandboxRequest) {
    refuseWhatApptainerCannot(options, request);
    this.#options = options;
    this.#request = request;
    this.#notice = onceEach(request.notice);
  }

  async start(signal?: AbortSignal): Promise<Target> {
    const options = this.#options;
    const request = this.#request;
    const program = findApptainer(options, request);
    requireFiles(options);
    if (isUri(options.image)) request.progress(`Starting ${options.image}, which Apptainer downloads the first time`);
    if (Array.isArray(request.network)) this.#proxy = await request.openProxy(request.network);
    const state = openStateFolder(request);
    this.#running = {
      state,
      sandbox: new RestartingSandbox((stop) => this.#build(program, state, stop), request.notice),
    };
    try {
      await this.#running.sandbox.start(signal);
    } catch (error) {
      await this.stop();
      throw error;
    }
    if (isRoot()) this.#notice(`${ROOT_WARNING}. Run Cordon as an ordinary user.`);
    return {
      label: options.image,
      workspace: request.workspace,
      workspaceKind: request.copyWorkspace ? 'copy' : 'shared',
      lentWatcher: request.watcher?.target,
      containerMounts: this.#binds?.shared ?? [],
      resumed: state.resumed,
      env: { ...this.#binds?.env, ...this.#proxy?.env, ...options.env },
      ...traitsOf(options, request, this.#binds?.roots ?? []),
    };
  }

  async spawn(): Promise<Channel | 'busy'> {
    if (!this.#running) throw new CordonError('CLOSED', 'The sandbox is not running.');
    return this.#running.sandbox.spawn();
  }

  async refresh(): Promise<boolean> {
    return (await this.#running?.sandbox.refresh()) ?? false;
  }

  takeRefusedHosts(): RefusedHost[] {
    return this.#proxy?.takeRefused() ?? [];
  }

  async stop(): Promise<void> {
    this.#proxy?.close();
    await this.#running?.sandbox.stop();
    await this.#running?.state.release();
  }

  async #build(program: string, state: StateFolder, signal: AbortSignal): Promise<Instance> {
    const options = this.#options;
    const request = this.#request;
    const binds = await prepareBinds(request, state.runDir, options.mounts, this.#proxy);
    const layers = rootLayers(request, options.image);
    let failure: StartFailure = { said: '', timedOut: false };
    for (let layer = layers.shift(); layer; layer = layers.shift()) {
      const [file = program, ...args] = [
        ...layer.prefix,
        program,
        ...execArguments(options, request, binds.binds, layer.flags),
      ];
      const started = startProcess(file, args, { env: programEnvironment(program, request) });
      const launched = { process: started, kill: () => killGroup(started) };
      const init = new SandboxInit(launched, state.run, join(state.runDir, 'pipes'));
      const failed = await init.started(signal, START_LIMIT_MS);
      if (!failed) {
        this.#binds = binds;
        for (const text of [...binds.notices, ...(layer.notice ? [layer.notice] : [])]) this.#notice(text);
        return withRelay({ init, changed: binds.changed }, this.#proxy);
      }
      failure = failed;
      // flock gives up in silence, whereas Apptainer always says why.
      if (layer.inUse && !failed.said && !failed.timedOut) layers.unshift(layer.inUse);
      else if (!/overlay|tmpfs|flock/i.test(failed.said)) break;
    }
    throw explain(failure, options.image);
  }
}
