import { existsSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { CordonError, messageOf } from '../base/errors.ts';
import { removalScript } from '../base/host/janitor.ts';
import { SYSTEM_PATH } from '../base/host/programs.ts';
import { runProgram } from '../base/host/spawn.ts';
import { onceEach } from '../base/notices.ts';
import { compilePolicy } from '../policy/compile.ts';
import { settleHoldsOf } from '../runtime/config-hold.ts';
import { configureDriver } from '../runtime/drivers.ts';
import type { Session } from '../runtime/named-sessions.ts';
import { openSandbox } from '../runtime/open-sandbox.ts';
import { type Claim, readClaims } from '../runtime/owners.ts';
import { requestFor, stateDirOf } from '../runtime/request.ts';
import { type RuntimeOptions, readSettings } from '../runtime/runtime.ts';
import { mayHoldWork } from '../workspace/sync/copy-record.ts';
import { type DetachedJob, LOST } from './detached/records.ts';
import { type Found, listingsOf, listOn, type SandboxListing, survey } from './find-sandboxes.ts';
import { Kept } from './manager.ts';

const WATCHERS_LIMIT_MS = 15_000;

/** Asks after the jobs that have not been seen to end, so that their outcomes reach the audit. */
async function collectOutcomes(kept: Kept): Promise<void> {
  for (const job of kept.jobs.list().filter(({ ending }) => !ending)) {
    await kept
      .visit(job, 'ps', async (site) => kept.settle(job, await site.ending()))
      .catch((error: unknown) => kept.options.onNotice?.(`Could not ask after ${job.id}. ${messageOf(error)}`));
  }
}

export async function listSandboxes(options: RuntimeOptions): Promise<SandboxListing[]> {
  await using kept = await Kept.open(options);
  await collectOutcomes(kept);
  return listingsOf(await survey(kept), kept.jobs.list());
}

async function removeSandbox({ runtime }: Kept, id: string, found: Found[]): Promise<void> {
  const { home } = runtime.settings;
  for (const sandbox of found) if (sandbox.id === id) await sandbox.remove();
  settleHoldsOf(runtime.settings.env, id);
  const folder = stateDirOf(home, id);
  if (!existsSync(folder)) return;
  await runProgram('/bin/sh', ['-c', removalScript(folder)], { env: { PATH: SYSTEM_PATH } });
  if (existsSync(folder))
    throw new CordonError('IO', `Cannot remove ${folder}. Some of its files may be another user's.`);
}

/** A copy is woken only if it may hold work, as after a return that failed or a command that made ignored files. */
async function bringBackLast(kept: Kept, session: Session, isListed: boolean): Promise<void> {
  const stateDir = stateDirOf(kept.runtime.settings.home, session.id);
  if (!isListed || !existsSync(session.workspace) || !mayHoldWork(stateDir)) return;
  const sandbox = await openSandbox({ ...kept.optionsFor(session), session: session.name, visiting: true });
  await (await import('../workspace/sync/attach.ts')).closeForGood(sandbox);
}

async function discardOnTarget(kept: Kept, session: Session): Promise<void> {
  const settings = await readSettings({ ...kept.optionsFor(session), onNotice: undefined });
  const driver = await configureDriver(settings.backend, settings.hostHome);
  const particulars = {
    id: session.id,
    owner: kept.runtime.store.id,
    session: session.name,
    ask: kept.options.onQuestion,
  };
  await driver.discard?.(requestFor(settings, compilePolicy(settings.policy), particulars));
}

/** Removes what has neither a session nor a live owner. It is `complete` if every backend answered and obeyed. */
export async function collectGarbage(
  options: RuntimeOptions,
): Promise<{ removed: SandboxListing[]; complete: boolean }> {
  await using kept = await Kept.open(options);
  await collectOutcomes(kept);
  const seen = await survey(kept);
  const removed: SandboxListing[] = [];
  const orphans = listingsOf(seen, []).filter(({ state }) => state === 'orphaned');
  for (const orphan of orphans) {
    await removeSandbox(kept, orphan.id, seen.found).then(
      () => removed.push(orphan),
      (error: unknown) => options.onNotice?.(messageOf(error)),
    );
  }
  // A dead owner's claim is all that points to a backend which the config does not name.
  for (const claim of seen.claims) if (!claim.live && !seen.unreachable.has(claim.backend)) claim.remove();
  return { removed, complete: !seen.unreachable.size && removed.length === orphans.length };
}

function refuseIfInUse(session: Session, claims: Claim[], jobs: DetachedJob[]): void {
  const leaving = [
    ...claims.filter(({ watching }) => watching).map(({ owner }) => owner),
    ...jobs.map((job) => job.holder),
  ];
  const user = claims.find(({ owner }) => !leaving.some((each) => each?.pid === owner.pid && each.host === owner.host));
  if (!user) return;
  throw new CordonError(
    'CONFLICT',
    `The session ${session.name} is in use by process ${user.owner.pid} on ${user.owner.host}. End that first, or add --force.`,
  );
}

function endJob(kept: Kept, job: DetachedJob, { keepLog }: { keepLog: boolean }): Promise<void> {
  return kept.visit(job, 'stop', async (site) => {
    await site.kill();
    await kept.settle(job, await site.ending());
    if (!keepLog) await site.remove();
  });
}

/**
 * Removes a session with its files and jobs. Given a job of a session with another name, it ends only that. With
 * `force`, it goes ahead although the session is in use or its backend is out of reach.
 */
export async function stopSession(name: string, options: RuntimeOptions, force = false): Promise<void> {
  await using kept = await Kept.open(options);
  const session = kept.session(name);
  if (!session) return await endJob(kept, kept.job(name), { keepLog: true });

  const { home } = kept.runtime.settings;
  const jobs = kept.jobs.list().filter((job) => job.session === name);
  const users = (): Claim[] => readClaims(home).filter(({ id, live }) => live && id === session.id);
  const warn = onceEach((text) => options.onNotice?.(text));
  const unlessForced = (error: unknown): [] => {
    const { code = 'IO' } = error instanceof CordonError ? error : {};
    if (!force)
      throw new CordonError(code, `${messageOf(error)}\nThe session is kept. With --force it is forgotten anyway.`, {
        cause: error,
      });
    warn(`Something of the session may be left on its backend. ${messageOf(error)}`);
    return [];
  };
  if (!force) refuseIfInUse(session, users(), jobs);
  // Removing a container ends its jobs too, so it need not be woken for those that are over.
  const isContained = (await listOn(kept, kept.optionsFor(session)).catch(unlessForced)).some(
    ({ id }) => id === session.id,
  );
  for (const job of jobs) {
    if (!(job.ending && !job.holder && isContained)) await endJob(kept, job, { keepLog: false }).catch(unlessForced);
    await kept.settle(job, LOST);
  }
  // Whoever still followed a job would make the sandbox anew.
  const deadline = Date.now() + WATCHERS_LIMIT_MS;
  while (users().some(({ watching }) => watching) && Date.now() < deadline) await delay(50);
  if (!force) refuseIfInUse(session, users(), jobs);
  await bringBackLast(kept, session, isContained).catch(unlessForced);
  await discardOnTarget(kept, session).catch(unlessForced);

  // From here the name makes a new session, and whatever is left of this one is for `cordon gc`.
  for (const job of jobs) kept.jobs.forget(job.id);
  kept.sessions.forget(name);
  await removeSandbox(kept, session.id, await listOn(kept, kept.optionsFor(session)).catch(() => []));
  for (const claim of readClaims(home)) if (claim.id === session.id && !claim.live) claim.remove();
}
