import { existsSync, readdirSync } from 'node:fs';
import type { FoundSandbox } from '../../backends/contract.ts';
import { messageOf } from '../base/errors.ts';
import { configureDriver } from '../runtime/drivers.ts';
import type { Session } from '../runtime/named-sessions.ts';
import { type Claim, readClaims } from '../runtime/owners.ts';
import { stateRootOf } from '../runtime/request.ts';
import { type RuntimeOptions, readSettings } from '../runtime/runtime.ts';
import type { DetachedJob } from './detached/records.ts';
import type { Kept } from './manager.ts';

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
  jobs: DetachedJob[];
};

export type Found = FoundSandbox & { backend: string };
type Survey = { found: Found[]; unreachable: Set<string>; folders: string[]; sessions: Session[]; claims: Claim[] };

export async function listOn({ runtime }: Kept, options: RuntimeOptions): Promise<Found[]> {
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

export async function survey(kept: Kept): Promise<Survey> {
  const { home, backend, backends } = kept.runtime.settings;
  const names = new Set([backend.name, ...Object.keys(backends), ...readClaims(home).map((claim) => claim.backend)]);
  const ofSessions = kept.sessions.list().map((session) => kept.optionsFor(session));
  // A session's backend may be defined by its own project, under a name that means nothing here.
  for (const { backend: name = '' } of ofSessions) if (name !== backend.name && !backends[name]) names.delete(name);
  const places = [...ofSessions, ...[...names].map((name) => ({ ...kept.options, backend: name }))];
  const distinct = new Map(places.map((each) => [`${each.backend} ${each.workspace} ${each.configFile}`, each]));
  const unreachable = new Set<string>();
  const lists = await Promise.all(
    [...distinct.values()].map((options) =>
      listOn(kept, options).catch((error: unknown) => {
        const name = options.backend ?? '';
        if (!unreachable.has(name)) kept.options.onNotice?.(`Could not ask the backend ${name}. ${messageOf(error)}`);
        unreachable.add(name);
        return [];
      }),
    ),
  );
  const parent = stateRootOf(home);
  const folders = (existsSync(parent) ? readdirSync(parent) : []).filter((name) => /^[a-z0-9]+$/.test(name));
  // Owners are read last. Each is on record before its sandbox exists, so none that was found can seem ownerless.
  return { found: lists.flat(), unreachable, folders, sessions: kept.sessions.list(), claims: readClaims(home) };
}

export function listingsOf(
  { found, unreachable, folders, sessions, claims }: Survey,
  allJobs: DetachedJob[],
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
