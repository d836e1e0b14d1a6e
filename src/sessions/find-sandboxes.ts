import { existsSync, readdirSync } from 'node:fs';
import type { FoundSandbox } from '../../backends/contract.ts';
import { messageOf } from '../base/errors.ts';
import { configureDriver } from '../runtime/drivers.ts';
import type { Session } from '../runtime/named-sessions.ts';
import { readClaims, type SandboxClaim } from '../runtime/owners.ts';
import { stateRootOf } from '../runtime/request.ts';
import { type RuntimeOptions, readSettings } from '../runtime/runtime.ts';
import type { DetachedCommand } from './detached/records.ts';
import type { SessionManager } from './manager.ts';

export type SandboxListing = {
  /** Null for a sandbox that ends with its owner. */
  session: string | null;
  id: string;
  backend: string | null;
  target: string | null;
  /** The host's, unless commands work in another machine's. */
  workspace: string | null;
  /** `unknown` when its backend could not be asked. */
  state: 'running' | 'stopped' | 'orphaned' | 'unknown';
  usedAt: string | null;
  /** The Cordon processes that have it open. */
  pids: number[];
  jobs: DetachedCommand[];
};

export type FoundOnBackend = FoundSandbox & { backend: string };
type Inventory = {
  found: FoundOnBackend[];
  unreachable: Set<string>;
  folders: string[];
  sessions: Session[];
  claims: SandboxClaim[];
};

export async function listOn({ runtime }: SessionManager, options: RuntimeOptions): Promise<FoundOnBackend[]> {
  const { backend, hostHome, env } = await readSettings({ ...options, onNotice: undefined });
  const driver = await configureDriver(backend, hostHome);
  const found = await driver.list?.({
    owner: runtime.store.id,
    hostHome,
    hostEnv: env,
    stateRoot: stateRootOf(runtime.settings.home),
  });
  return (found ?? []).map((each) => ({ ...each, backend: backend.name }));
}

export async function findSandboxes(manager: SessionManager): Promise<Inventory> {
  const { home, backend, backends } = manager.runtime.settings;
  const names = new Set([backend.name, ...Object.keys(backends), ...readClaims(home).map((claim) => claim.backend)]);
  const ofSessions = manager.sessions.list().map((session) => manager.optionsFor(session));
  // A session's backend may be defined by its own project, under a name that means nothing here.
  for (const { backend: name = '' } of ofSessions) if (name !== backend.name && !backends[name]) names.delete(name);
  const candidates = [...ofSessions, ...[...names].map((name) => ({ ...manager.options, backend: name }))];
  const distinct = new Map(candidates.map((each) => [`${each.backend} ${each.workspace} ${each.configFile}`, each]));
  const unreachable = new Set<string>();
  const lists = await Promise.all(
    [...distinct.values()].map((options) =>
      listOn(manager, options).catch((error: unknown) => {
        const name = options.backend ?? '';
        if (!unreachable.has(name))
          manager.options.onNotice?.(`Could not ask the backend ${name}. ${messageOf(error)}`);
        unreachable.add(name);
        return [];
      }),
    ),
  );
  const parent = stateRootOf(home);
  const folders = (existsSync(parent) ? readdirSync(parent) : []).filter((name) => /^[a-z0-9]+$/.test(name));
  // Owners are read last. Each is on record before its sandbox exists, so none that was found can seem ownerless.
  return { found: lists.flat(), unreachable, folders, sessions: manager.sessions.list(), claims: readClaims(home) };
}

export function listingsOf(
  { found, unreachable, folders, sessions, claims }: Inventory,
  allJobs: DetachedCommand[],
): SandboxListing[] {
  const ids = [...sessions, ...claims.filter(({ live }) => live), ...found].map(({ id }) => id);
  return [...new Set([...ids, ...folders])].map((id) => {
    const session = sessions.find((each) => each.id === id);
    const sandboxes = found.filter((each) => each.id === id);
    const own = claims.filter((each) => each.id === id);
    const pids = [...new Set(own.flatMap(({ live, owner }) => (live ? [owner.pid] : [])))];
    const jobs = allJobs.filter((job) => job.session === session?.name);
    const backend = (session ?? own[0] ?? sandboxes[0])?.backend ?? null;
    const state = (): SandboxListing['state'] => {
      if (pids.length) return 'running';
      if (!session) return 'orphaned';
      if (unreachable.has(session.backend)) return 'unknown';
      return sandboxes.some(({ running }) => running) || jobs.some(({ ending }) => !ending) ? 'running' : 'stopped';
    };
    const { name = null, target = null, usedAt = null } = session ?? {};
    const workspace = session?.remoteWorkspace ?? session?.workspace ?? null;
    return { session: name, id, backend, target, workspace, state: state(), usedAt, pids, jobs };
  });
}
