import { join, posix } from 'node:path';
import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import { holdsHome } from '../../base/host/user-settings.ts';
import { isWithin } from '../../base/paths.ts';
import type { FileGate } from '../../sandbox/file-gate.ts';
import { hostOf, openHostGate } from '../../sandbox/host-gate.ts';
import type { Site } from '../../sandbox/policy-shell.ts';
import type { Door } from '../../sandbox/sandbox.ts';
import type { Sandbox } from '../../sandbox/types.ts';
import { type HostWiring, wiringOf } from '../../sandbox/wiring.ts';
import type { FileAccess } from '../../shell/files.ts';
import { Keeper } from '../keep.ts';
import { keepFromTarget } from '../keep-from-target.ts';
import { syncWorkspace } from '../sync/attach.ts';
import { inFolder } from '../transfer/target.ts';
import type { Checkpoint, Checkpoints, Comparison, Interruption, Occasion, Taken } from './checkpoints.ts';
import { askFurtherBack, describeBeyondUndo, describeKept, describeTaken, describeWithoutHistory } from './format.ts';
import { inTurn, occasionIn, storeName, withCheckpointsAt, withHostCheckpoints } from './host-checkpoints.ts';

/** An open sandbox, or none where the workspace is known to be the host's. */
export type Subject = Door | HostWiring;

type Work<Result> = (checkpoints: Checkpoints, gate: FileGate) => Promise<Result>;

const NO_SANDBOX = { id: 'host', session: null };

const isDoor = (subject: Subject): subject is Door => 'info' in subject;

function refuseHome(workspace: string): never {
  throw new CordonError(
    'UNSUPPORTED',
    `The workspace ${workspace} is a home folder or holds one, which is too much to checkpoint. Work in a project's folder.`,
  );
}

function onTarget<Result>(door: Door, wiring: HostWiring, work: Work<Result>, signal?: AbortSignal): Promise<Result> {
  const { workspace, home, target } = door.info;
  if (isWithin(workspace, home)) refuseHome(workspace);
  const lock = join(wiring.settings.home, 'checkpoints', `${storeName(`${target} ${workspace}`)}.lock`);
  return inFolder(door, { tool: 'checkpoint', access: 'read', signal }, (folder) => {
    const gate = folder.gate();
    return withCheckpointsAt(
      wiring,
      {
        root: folder.root,
        store: posix.join(door.cacheFolder, 'checkpoints', `${storeName(folder.root)}.git`),
        lock,
        run: (script, options) => folder.run(script, options),
        isProtected: (path) => gate.objects(posix.join(folder.root, path), 'read'),
      },
      (checkpoints) => work(checkpoints, gate),
    );
  });
}

/** A copy's checkpoints are of the host's workspace, once the copy's changes are in it. They outlive the sandbox. */
async function withCheckpoints<Result>(subject: Subject, work: Work<Result>, signal?: AbortSignal): Promise<Result> {
  const door = isDoor(subject) ? subject : undefined;
  const wiring = isDoor(subject) ? wiringOf(subject) : subject;
  if (!wiring || ('throwaway' in wiring && wiring.throwaway)) {
    throw new CordonError('UNSUPPORTED', 'A throwaway sandbox has no checkpoints.');
  }
  if (door?.workspaceKind === 'remote') return onTarget(door, wiring, work, signal);
  const { settings, policy } = wiring;
  if (holdsHome(settings)) refuseHome(settings.workspace);
  if (door) await syncAndTell(door, signal);
  const gate = await openHostGate(wiring, door?.info ?? { ...NO_SANDBOX, backend: settings.backend.name });
  return withHostCheckpoints(wiring, await hostOf(settings, policy), (checkpoints) => work(checkpoints, gate));
}

async function syncAndTell(door: Door, signal?: AbortSignal): Promise<void> {
  for (const text of (await syncWorkspace(door, signal))?.notices ?? []) door.notice(text);
}

/** What one sandbox has been told, what its turn's checkpoint lacks, and what its file calls have replaced. */
type Memory = { told: Set<string>; turn?: Taken | undefined; keeper?: Keeper };

const memories = new WeakMap<Door, Memory>();

function memoryOf(door: Door): Memory {
  const memory = memories.get(door) ?? { told: new Set() };
  memories.set(door, memory);
  return memory;
}

/** Work goes on without a checkpoint, and the user hears why, once. */
async function take(door: Door, occasion: Occasion, signal?: AbortSignal): Promise<Taken | undefined> {
  const { told } = memoryOf(door);
  const tell = (notice: string, how = (text: string) => door.notice(text)): void => {
    if (told.size < told.add(notice).size) how(notice);
  };
  try {
    const taken = await withCheckpoints(door, (checkpoints) => checkpoints.take(occasion), signal);
    if (taken.withoutHistory.length) tell(describeWithoutHistory(taken.withoutHistory), wiringOf(door)?.onNotice);
    for (const notice of describeTaken(taken)) tell(notice);
    return taken;
  } catch (error) {
    if (codeOf(error) !== 'CANCELLED') {
      tell(`No checkpoint was taken, so \`cordon undo\` cannot take this back. ${messageOf(error)}`);
    }
    return undefined;
  }
}

/** Not a copy, whose changes are kept as they come back, nor what goes when a container does, nor a temporary file. */
function isUsers(door: Door, { place }: Site, path: string): boolean {
  const isUnder = (folders: string[]): boolean => folders.some((folder) => isWithin(folder, path));
  if (door.workspaceKind === 'copy') return false;
  if (isUnder([place.workspace])) return true;
  return place.containerMounts ? isUnder(place.containerMounts) : isUnder([place.home]) || !isUnder([place.temp]);
}

/**
 * For before a file call removes or replaces a file, and rejects if it must not. In a turn, a file that the turn's
 * checkpoint lacks is added to it. Where that cannot be done, the user hears where the copy is.
 */
export async function keepFile(door: Door, site: Site, path: string, access: FileAccess): Promise<void> {
  const wiring = wiringOf(door);
  if (!wiring?.checkpoints || !isUsers(door, site, path)) return;
  const { home, checkpoints: limits } = wiring.settings;
  const root = door.info.workspace;
  const memory = memoryOf(door);
  memory.keeper ??= new Keeper({ home, root });
  const copy = await keepFromTarget(memory.keeper, { shell: site.shell, path, maxBytes: limits.maxBytes }, access);
  if (!copy || !inTurn.has(door)) return;
  const { turn } = memory;
  const relative = posix.relative(root, path);
  if (turn && isWithin(root, path)) {
    if (!turn.lacks(relative)) return;
    const including = withCheckpoints(door, (checkpoints) => checkpoints.include([relative]), access.signal);
    // The copy is safe whatever becomes of this.
    if ((await including.catch(() => [])).length) return;
  }
  if (memory.told.size < memory.told.add(path).size) door.notice(describeKept(path, copy));
}

/** For before an agent's first change in a turn. It never rejects, and does nothing for a throwaway sandbox. */
export async function checkpointTurn(
  sandbox: Sandbox,
  signal?: AbortSignal,
  reason = "an agent's turn",
): Promise<void> {
  if (wiringOf(sandbox)?.checkpoints !== true) return;
  const internal = sandbox as Door;
  memoryOf(internal).turn = await take(internal, { kind: 'turn', reason }, signal);
  inTurn.add(sandbox);
}

/** `writes` are the absolute paths that the command is known to change. The user hears now of those that undo does not cover. */
export async function checkpointCommand(
  door: Door,
  command: string,
  writes: string[],
  signal?: AbortSignal,
): Promise<void> {
  const taken = await take(door, occasionIn(door, command), signal);
  // A copy has neither the host's ignored files nor its `.git`.
  if (!taken || door.workspaceKind === 'copy') return;
  const beyond = writes
    .map((path) => posix.relative(door.info.workspace, path))
    .filter((path) => path === '.git' || taken.lacks(path) || taken.lacks(`${path}/`));
  if (beyond.length) wiringOf(door)?.onNotice?.(describeBeyondUndo(beyond));
}

export const listCheckpoints = (subject: Subject): Promise<Checkpoint[]> =>
  withCheckpoints(subject, (all) => all.list());

/** What has changed since checkpoint `id`, or the latest that differs. `onPatch` hears it as a diff. */
export function diffWorkspace(
  subject: Subject,
  {
    id,
    onPatch,
    signal,
  }: {
    id?: number | undefined;
    onPatch?: ((bytes: Buffer) => void | Promise<void>) | undefined;
    signal?: AbortSignal;
  } = {},
): Promise<Comparison> {
  return withCheckpoints(subject, (checkpoints) => checkpoints.compare(id, onPatch), signal);
}

/**
 * Takes back what `diffWorkspace` shows. Called again, it takes back the undo, or finishes one that was cut short.
 * With no `id`, it goes past the last turn only if `confirm` says yes.
 */
export async function undoWorkspace(
  subject: Subject,
  {
    id,
    confirm,
    interruption,
  }: {
    id?: number | undefined;
    interruption?: Interruption | undefined;
    confirm?: ((question: string) => Promise<boolean>) | undefined;
  } = {},
): Promise<Comparison> {
  const undone = await withCheckpoints(subject, (checkpoints, gate) => checkpoints.undo(id, gate, interruption));
  if ('furtherBack' in undone) {
    const { id: further } = undone.furtherBack.checkpoint;
    const news = askFurtherBack(undone.furtherBack);
    if (await confirm?.(`${news}\nGo back that far?`)) return undoWorkspace(subject, { id: further, interruption });
    throw new CordonError(
      'CONFLICT',
      `${news}\nNothing was undone. \`cordon diff ${further}\` shows the changes, and \`cordon undo ${further}\` takes them back.`,
    );
  }
  if (isDoor(subject)) await syncAndTell(subject);
  return undone;
}
