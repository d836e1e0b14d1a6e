import { posix } from 'node:path';
import type { SandboxRequest, Target } from '../../backends/contract.ts';
import { CordonError } from '../base/errors.ts';
import { DraftJanitor } from '../base/host/janitor.ts';
import { holdsHome } from '../base/host/user-settings.ts';
import { isWithin } from '../base/paths.ts';
import type { Policy, TargetPaths } from '../policy/types.ts';
import { Shell } from '../shell/shell.ts';
import type { SessionState } from '../shell/state.ts';
import { Core, type CoreParts } from './call-queue.ts';
import { Gate, type GateParts } from './gate.ts';
import { HostWatcher } from './observe/host-watcher.ts';
import { requireTracer } from './observe/trace.ts';
import { watchedFilesIn } from './observe/watched-files.ts';
import { PolicyShell } from './policy-shell.ts';
import { InternalSandbox } from './sandbox.ts';
import { Sudo } from './sudo.ts';

export type SandboxParts = Pick<GateParts, 'approver' | 'audit' | 'approvals' | 'beforeApproved'> &
  Pick<CoreParts, 'backend' | 'notices' | 'timeoutMs' | 'trace' | 'onChanges' | 'beforeReplace'> & {
    backendName: string;
    request: SandboxRequest;
    policy: Policy;
    /** The host's variables that `terminal.env_passthrough` lets in. */
    passed: Record<string, string>;
    /** Where the user is on the host. */
    hostCwd: string;
    /** What an earlier use of a named session left. */
    savedState?: Partial<SessionState> | undefined;
    signal?: AbortSignal | undefined;
    /** Runs when Cordon's shells have ended, and the backend has not. */
    beforeStop?(): Promise<void>;
  };

const NOTHING_ENFORCED = { filesystem: false, network: false, processes: false };

function placeOf(shell: Shell, target: Target, request: SandboxRequest): TargetPaths {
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

function firstFolder({ request, hostCwd }: SandboxParts, target: Target): string {
  if (target.workspaceKind === 'remote' || !isWithin(request.workspace, hostCwd)) return target.workspace;
  return posix.join(target.workspace, posix.relative(request.workspace, hostCwd));
}

function outsideOpener(
  { backend, policy, passed, notices }: SandboxParts,
  place: TargetPaths,
): GateParts['openOutside'] {
  const spawn = backend.spawnUnconfined?.bind(backend);
  if (!spawn) return undefined;
  return async () => {
    const shell = await Shell.open({ spawn, env: passed, notice: notices.add });
    return new PolicyShell(shell, policy, {
      place,
      enforced: NOTHING_ENFORCED,
      possibleHarms: ['workspace', 'machine', 'remote'],
    });
  };
}

async function assemble(
  parts: SandboxParts,
  target: Target,
  shell: Shell,
  stop: () => Promise<void>,
): Promise<InternalSandbox> {
  const { request, policy, backendName } = parts;
  const place = placeOf(shell, target, request);
  // Nothing comes back from a throwaway copy, so nothing done to it can do harm.
  const isThrowaway = request.copyWorkspace && target.workspaceKind === 'copy';
  const possibleHarms = target.possibleHarms.filter((harm) => harm !== 'workspace' || !isThrowaway);
  const policyShell = new PolicyShell(shell, policy, { ...target, place, possibleHarms });
  if (parts.trace) await requireTracer(policyShell);
  const named = { session: request.session, backend: backendName, target: target.label };
  const core = new Core({
    ...parts,
    policyShell,
    gate: new Gate({
      ...parts,
      policyShell,
      identity: { ...named, sandboxId: request.id, policyHash: policy.hash },
      openOutside: outsideOpener(parts, place),
    }),
    idleMs: request.idleSeconds * 1000,
    sudo: new Sudo(request.ask, target.label),
    hostWatcher: target.workspaceKind === 'shared' ? new HostWatcher(watchedFilesIn(target.workspace)) : undefined,
    drafts: target.workspaceKind === 'shared' && target.enforced.processes ? new DraftJanitor() : undefined,
    state: { cwd: firstFolder(parts, target), variables: new Map(), ...parts.savedState },
  });
  const { workspace, home, temp } = place;
  const sandbox = new InternalSandbox(
    core,
    { ...named, id: request.id, workspace, home, temp, enforced: target.enforced },
    target,
  );
  sandbox.afterClose(stop);
  sandbox.afterClose(async () => core.parts.drafts?.dismiss());
  sandbox.afterClose(async () => core.recordStrayRefusals());
  sandbox.afterClose(async () => parts.notices.flush());
  return sandbox;
}

/** Starts a backend and puts the door in front of it. When it fails, nothing is left. */
export async function startSandbox(parts: SandboxParts): Promise<InternalSandbox> {
  const { backend, request, notices, signal } = parts;
  const target = await backend.start(signal);
  // Removing a sandbox that has processes of its own ends them all, and sooner than its shells would.
  const graceful = !target.enforced.processes || request.session !== null || target.workspaceKind === 'remote';
  let shell: Shell | undefined;
  const stop = async (): Promise<void> => {
    await shell?.close(graceful);
    await parts.beforeStop?.();
    await backend.stop();
  };
  try {
    const env = { ...target.env, ...parts.passed };
    const watched = target.workspaceKind === 'remote' ? watchedFilesIn(target.workspace) : [];
    shell = await Shell.open({ ...target, env, watched, spawn: () => backend.spawn(), notice: notices.add }, signal);
    const sandbox = await assemble(parts, target, shell, stop);
    notices.toResults = true;
    return sandbox;
  } catch (error) {
    await stop().catch(() => {});
    throw error;
  }
}
