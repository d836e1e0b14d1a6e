import { posix } from 'node:path';
import type { SandboxRequest, Target } from '../../backends/contract.ts';
import { CordonError } from '../base/errors.ts';
import { DraftJanitor } from '../base/host/janitor.ts';
import { holdsHome } from '../base/host/user-settings.ts';
import { isWithin } from '../base/paths.ts';
import type { Place, Policy } from '../policy/types.ts';
import { Shell } from '../shell/shell.ts';
import type { State } from '../shell/state.ts';
import { Core, type CoreParts } from './call-queue.ts';
import { Gate, type GateParts } from './gate.ts';
import { HostWatcher } from './observe/host-watcher.ts';
import { requireTracer } from './observe/trace.ts';
import { tripwiresIn } from './observe/watched-files.ts';
import { Site } from './policy-shell.ts';
import { Door } from './sandbox.ts';
import { Sudo } from './sudo.ts';

export type Blueprint = Pick<GateParts, 'approver' | 'audit' | 'approvals' | 'beforeApproved'> &
  Pick<CoreParts, 'backend' | 'notices' | 'timeoutMs' | 'trace' | 'onChanges' | 'beforeReplace'> & {
    backendName: string;
    request: SandboxRequest;
    policy: Policy;
    /** The host's variables that `terminal.env_passthrough` lets in. */
    passed: Record<string, string>;
    /** Where the user is on the host. */
    hostCwd: string;
    /** What an earlier use of a named session left. */
    savedState?: Partial<State> | undefined;
    signal?: AbortSignal | undefined;
    /** Runs when Cordon's shells have ended, and the backend has not. */
    beforeStop?(): Promise<void>;
  };

const NOTHING_ENFORCED = { filesystem: false, network: false, processes: false };

function placeOf(shell: Shell, target: Target, request: SandboxRequest): Place {
  const absolute = (name: string): string | undefined => {
    const value = shell.greeting.env.get(name);
    return value?.startsWith('/') ? posix.resolve(value) : undefined;
  };
  const home = absolute('HOME');
  // Protected paths hang from the home folder, so guessing it would leave them unprotected.
  if (!home) throw new CordonError('BACKEND_FAILED', `HOME is not set to a folder on ${target.label}. Set it there.`);
  return {
    home,
    workspace: target.workspace,
    temp: absolute('TMPDIR') ?? '/tmp',
    ...(target.containerMounts ? { containerMounts: target.containerMounts } : {}),
    ...(target.workspaceIsRoot === false || (target.workspaceKind === 'shared' && holdsHome(request))
      ? { workspaceIsRoot: false }
      : {}),
  };
}

function firstFolder({ request, hostCwd }: Blueprint, target: Target): string {
  if (target.workspaceKind === 'remote' || !isWithin(request.workspace, hostCwd)) return target.workspace;
  return posix.join(target.workspace, posix.relative(request.workspace, hostCwd));
}

function outsideOpener({ backend, policy, passed, notices }: Blueprint, place: Place): GateParts['openOutside'] {
  const spawn = backend.spawnUnconfined?.bind(backend);
  if (!spawn) return undefined;
  return async () => {
    const shell = await Shell.open({ spawn, env: passed, notice: notices.add });
    return new Site(shell, policy, {
      place,
      enforced: NOTHING_ENFORCED,
      possibleHarms: ['workspace', 'machine', 'remote'],
    });
  };
}

async function assemble(blueprint: Blueprint, target: Target, shell: Shell, stop: () => Promise<void>): Promise<Door> {
  const { request, policy, backendName } = blueprint;
  const place = placeOf(shell, target, request);
  // Nothing comes back from a throwaway copy, so nothing done to it can do harm.
  const isThrowaway = request.copyWorkspace && target.workspaceKind === 'copy';
  const possibleHarms = target.possibleHarms.filter((harm) => harm !== 'workspace' || !isThrowaway);
  const site = new Site(shell, policy, { ...target, place, possibleHarms });
  if (blueprint.trace) await requireTracer(site);
  const named = { session: request.session, backend: backendName, target: target.label };
  const core = new Core({
    ...blueprint,
    site,
    gate: new Gate({
      ...blueprint,
      site,
      identity: { ...named, sandboxId: request.id, policyHash: policy.hash },
      openOutside: outsideOpener(blueprint, place),
    }),
    idleMs: request.idleSeconds * 1000,
    sudo: new Sudo(request.ask, target.label),
    hostWatcher: target.workspaceKind === 'shared' ? new HostWatcher(tripwiresIn(target.workspace)) : undefined,
    drafts: target.workspaceKind === 'shared' && target.enforced.processes ? new DraftJanitor() : undefined,
    state: { cwd: firstFolder(blueprint, target), variables: new Map(), ...blueprint.savedState },
  });
  const { workspace, home, temp } = place;
  const door = new Door(core, { ...named, id: request.id, workspace, home, temp, enforced: target.enforced }, target);
  door.afterClose(stop);
  door.afterClose(async () => core.parts.drafts?.dismiss());
  door.afterClose(async () => core.recordStrayRefusals());
  door.afterClose(async () => blueprint.notices.flush());
  return door;
}

/** Starts a backend and puts the door in front of it. When it fails, nothing is left. */
export async function startSandbox(blueprint: Blueprint): Promise<Door> {
  const { backend, request, notices, signal } = blueprint;
  const target = await backend.start(signal);
  // Removing a sandbox that has processes of its own ends them all, and sooner than its shells would.
  const tidy = !target.enforced.processes || request.session !== null || target.workspaceKind === 'remote';
  let shell: Shell | undefined;
  const stop = async (): Promise<void> => {
    await shell?.close(tidy);
    await blueprint.beforeStop?.();
    await backend.stop();
  };
  try {
    const env = { ...target.env, ...blueprint.passed };
    const watched = target.workspaceKind === 'remote' ? tripwiresIn(target.workspace) : [];
    shell = await Shell.open({ ...target, env, watched, spawn: () => backend.spawn(), notice: notices.add }, signal);
    const door = await assemble(blueprint, target, shell, stop);
    notices.toResults = true;
    return door;
  } catch (error) {
    await stop().catch(() => {});
    throw error;
  }
}
