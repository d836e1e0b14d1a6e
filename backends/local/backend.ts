import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import {
  type BubblewrapPlan,
  BubblewrapUnavailable,
  type Channel,
  type ConfinementHost,
  CordonError,
  changeOnHost,
  confine,
  confinedTraits,
  type Environment,
  findBubblewrap,
  foldersLeftOut,
  type HostProxy,
  holdsHome,
  initCommand,
  type Launched,
  makePrivateFolder,
  openStateFolder,
  type ProcessChannel,
  projectCacheOf,
  type RefusedHost,
  type RestartingSandbox,
  reap,
  refuseUnenforceable,
  SANDBOX_PATHS,
  type SandboxRequest,
  type StateFolder,
  startProcess,
  type Target,
  type TerminalBackend,
  thisHost,
  trustedEnv,
} from '../kit.ts';
import { commandEnvironment } from './environment.ts';
import { demandForConfinement, type Mode, UNCONFINED } from './mode.ts';

/** Long enough for a shell whose input has ended to end its own children, which it alone can find. */
const EXIT_GRACE_MS = 5_000;

/** Shells on this machine with nothing around them. */
class PlainShells {
  readonly #request: SandboxRequest;
  readonly #open = new Set<ProcessChannel>();

  constructor(request: SandboxRequest) {
    this.#request = request;
  }

  /** `besideSandbox` is for an approved command, which must not turn out to be a program that the sandbox wrote. */
  spawn({ withAgent, besideSandbox }: { withAgent: boolean; besideSandbox?: boolean }): Channel {
    const { hostEnv, workspace } = this.#request;
    const inherited = commandEnvironment(this.#request);
    const leftOut = besideSandbox ? foldersLeftOut(inherited, workspace) : [];
    if (leftOut.length > 0) {
      this.#request.notice(
        `Outside the sandbox, PATH leaves out ${leftOut.join(', ')}, which a sandbox can write. To run a program from there, give its path.`,
      );
    }
    const env = {
      ...(besideSandbox ? trustedEnv(inherited, workspace) : inherited),
      SSH_AUTH_SOCK: withAgent ? hostEnv.SSH_AUTH_SOCK : undefined,
    };
    const channel = startProcess('/bin/sh', [], { env, cwd: existsSync(workspace) ? workspace : '/' });
    this.#open.add(channel);
    void channel.closed.then(() => this.#open.delete(channel));
    return channel;
  }

  async stop(): Promise<void> {
    const open = [...this.#open];
    for (const channel of open) channel.destroy();
    await Promise.all(open.map((channel) => reap(channel, EXIT_GRACE_MS)));
  }
}

/** bwrap stays in the sandbox as its PID 1, where anyone can read its environment, so that must be clean already. */
function launch(bwrap: string, { folders, files, args }: BubblewrapPlan, env: Environment): Launched {
  for (const folder of folders) makePrivateFolder(folder);
  for (const { path, content } of files) writeFileSync(path, content, { mode: 0o600 });
  const started = startProcess(bwrap, ['--args', '6', ...initCommand(SANDBOX_PATHS.pipes, true)], { env, pipes: 7 });
  const [stdin, stdout, stderr, argumentPipe] = started.child.stdio.slice(3) as [Socket, Socket, Socket, Socket];
  argumentPipe.on('error', () => {});
  argumentPipe.end(`${args.join('\0')}\0`, () => argumentPipe.destroy());
  return { process: started, firstPipes: [stdin, stdout, stderr], kill: () => started.child.kill('SIGKILL') };
}

function confinementHost(request: SandboxRequest, bwrap: string, { runDir, run }: StateFolder): ConfinementHost {
  const { workspace, stateDir } = request;
  // It can be hidden only if it exists.
  makePrivateFolder(dirname(stateDir));
  return {
    ...thisHost(request, 'machine'),
    runDir,
    cacheDir: projectCacheOf(join(request.cacheDir, 'local'), workspace),
    run,
    launch: async (plan) => launch(bwrap, plan, commandEnvironment(request)),
    changed: changeOnHost,
  };
}

/** Starting in the home folder, or above it, must not make all of it writable. */
function withHomeNoRoot(request: SandboxRequest): SandboxRequest {
  if (!holdsHome(request)) return request;
  return { ...request, protections: (paths) => request.protections({ ...paths, workspaceIsRoot: false }) };
}

export class LocalBackend implements TerminalBackend {
  readonly #mode: Mode;
  readonly #request: SandboxRequest;
  readonly #plain: PlainShells;
  /** Holds the reason that the user was last given for running unconfined. */
  readonly #toldFile: string;
  #confined: { sandbox: RestartingSandbox; state: StateFolder } | undefined;
  #proxy: HostProxy | undefined;
  #running = false;
  spawnUnconfined?: () => Promise<Channel>;

  constructor(mode: Mode, request: SandboxRequest) {
    refuseUnenforceable(request, 'local', { hasProxy: true });
    const demand = demandForConfinement(mode, request);
    if (mode === 'off' && demand) {
      throw new CordonError(
        'UNSUPPORTED',
        `The local backend has \`sandbox: off\`, but ${demand} needs commands confined. Set it to auto.`,
      );
    }
    this.#mode = mode;
    this.#request = request;
    this.#plain = new PlainShells(request);
    this.#toldFile = join(request.cacheDir, 'told-unconfined');
  }

  async start(signal?: AbortSignal): Promise<Target> {
    if (signal?.aborted) throw new CordonError('CANCELLED', 'Starting the sandbox was cancelled.');
    const target = (this.#mode === 'off' ? undefined : await this.#tryConfined(signal)) ?? this.#startUnconfined();
    this.#running = true;
    return target;
  }

  async spawn(): Promise<Channel | 'busy'> {
    this.#assertRunning();
    const withAgent = this.#request.credentials.includes('ssh-agent');
    return this.#confined ? this.#confined.sandbox.spawn() : this.#plain.spawn({ withAgent });
  }

  async refresh(): Promise<boolean> {
    return (await this.#confined?.sandbox.refresh()) ?? false;
  }

  takeRefusedHosts(): RefusedHost[] {
    return this.#proxy?.takeRefused() ?? [];
  }

  hostsAllowedSince(time: number): string[] {
    return this.#proxy?.allowedSince?.(time) ?? [];
  }

  async stop(): Promise<void> {
    this.#running = false;
    this.#proxy?.close();
    await Promise.all([this.#confined?.sandbox.stop(), this.#plain.stop()]);
    await this.#confined?.state.release();
  }

  #assertRunning(): void {
    if (!this.#running) throw new CordonError('CLOSED', 'The sandbox is not running.');
  }

  async #tryConfined(signal?: AbortSignal): Promise<Target | undefined> {
    const demand = demandForConfinement(this.#mode, this.#request);
    try {
      const target = await this.#startConfined(signal);
      if (!demand) {
        this.spawnUnconfined = async () => {
          this.#assertRunning();
          return this.#plain.spawn({ withAgent: true, besideSandbox: true });
        };
      }
      return target;
    } catch (error) {
      if (!(error instanceof BubblewrapUnavailable)) throw error;
      if (demand) {
        const message = `Nothing was run: ${demand} needs commands confined, but ${error.why}. ${error.fix}`;
        throw new CordonError('UNSUPPORTED', message, { cause: error });
      }
      this.#tellOnce(error);
      return undefined;
    }
  }

  async #startConfined(signal?: AbortSignal): Promise<Target> {
    const request = this.#request;
    const bwrap = findBubblewrap(request);
    if (Array.isArray(request.network)) this.#proxy = await request.openProxy(request.network);
    const state = openStateFolder(request);
    try {
      const sandbox = confine(confinementHost(request, bwrap, state), withHomeNoRoot(request), this.#proxy);
      this.#confined = { sandbox, state };
      await this.#confined.sandbox.start(signal);
    } catch (error) {
      this.#confined = undefined;
      await state.release();
      throw error;
    }
    // Should confinement break again, that is news again.
    if (existsSync(this.#toldFile)) rmSync(this.#toldFile, { force: true });
    return {
      label: hostname(),
      workspace: request.copyWorkspace ? SANDBOX_PATHS.copyWorkspace : request.workspace,
      workspaceKind: request.copyWorkspace ? 'copy' : 'shared',
      lentWatcher: request.watcher?.target,
      resumed: state.resumed,
      ...(this.#proxy && { env: this.#proxy.env }),
      ...confinedTraits(request.network),
    };
  }

  #startUnconfined(): Target {
    const { workspace, notice } = this.#request;
    if (holdsHome(this.#request)) {
      notice(
        `The workspace ${workspace} is your home folder or holds it, so it is not a safe root unless ` +
          'policy.write.safe_roots names it. Change to a project folder.',
      );
    }
    return { label: hostname(), workspace, workspaceKind: 'shared', ...UNCONFINED };
  }

  #tellOnce({ why, fix }: BubblewrapUnavailable): void {
    try {
      if (existsSync(this.#toldFile) && readFileSync(this.#toldFile, 'utf8') === why) return;
      mkdirSync(this.#request.cacheDir, { recursive: true, mode: 0o700 });
      writeFileSync(this.#toldFile, why);
    } catch {
      // With nowhere to remember it, it is said every time.
    }
    this.#request.notice(
      `Commands are checked against the policy but not confined, because ${why}. ${fix} ` +
        'This is said once; `cordon doctor` always shows it.',
    );
  }
}
