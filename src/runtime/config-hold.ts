import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '../base/environment.ts';
import { livenessOf, type ProcessId, thisProcess } from '../base/host/liveness.ts';
import { routeTo } from '../base/host/writable.ts';
import { isWithin } from '../base/paths.ts';
import {
  changeOf,
  type Hold,
  isSame,
  noticeOf,
  openHold,
  readHolds,
  type Subject,
  settleHolds,
  stateOf,
} from '../config/holds.ts';
import { resolveHome } from '../config/home.ts';
import { loadSettings } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { realPathOf } from '../config/workspace.ts';
import { registeredDrivers } from './drivers.ts';

/** `lasting`: the sandbox's processes can outlive Cordon's, so the hold does not end with it. */
type Owner = { sandbox: string; process: ProcessId; lasting: boolean };

export type ConfigHold = {
  /** Whether there is a config to lose, and so any reason to ask what still runs. */
  matters: boolean;
  /** Call it once the sandbox can write no more. Gives the notices of what it changed. */
  settle(): string[];
};

const isSettled = ({ entries }: Hold): boolean => entries.every(({ left }) => left !== undefined);

/** A run with `--config` does not read the workspace's own file, but the next run may. */
async function subjectsOf(settings: Settings): Promise<Subject[]> {
  const { workspace, cwd, env } = settings;
  const readFrom = settings.readFrom();
  const own: Subject = { kind: 'text', path: join(workspace, 'cordon.yaml') };
  const isUnread = !readFrom.some((each) => isSame(each, own)) && existsSync(own.path);
  const unread = isUnread
    ? await loadSettings({ workspace, cwd, env, extraDrivers: registeredDrivers() }).then(
        (other) => other.readFrom(),
        // A config that does not load has no policy to loosen.
        () => [],
      )
    : [];
  const all = [own, ...readFrom, ...unread];
  return all.filter((subject, index) => all.findIndex((other) => isSame(other, subject)) === index);
}

/** Call it before a sandbox is given `folders`. src/config/holds.ts says why. */
export async function holdConfig(
  settings: Settings,
  folders: string[],
  owner: Omit<Owner, 'process'>,
): Promise<ConfigHold> {
  const { env, workspace, cwd } = settings;
  const roots = folders.map(realPathOf);
  const home = realPathOf(resolveHome({ env }));
  const isExposed = ({ path }: Subject): boolean =>
    routeTo(path).some((step) =>
      roots.some((root) => isWithin(root, step) && (isWithin(home, root) || !isWithin(home, step))),
    );
  const folder: Subject = { kind: 'workspace', path: cwd };
  const wasFound = changeOf(readHolds(env), folder) !== undefined || stateOf(folder) === workspace;
  const files = (await subjectsOf(settings)).filter(isExposed);
  const subjects = [...files, ...(wasFound && isExposed(folder) ? [folder] : [])];
  const file = openHold(env, { workspace, owner: { ...owner, process: thisProcess() } }, subjects);
  const before = subjects.map(stateOf);
  return {
    matters: before.slice(0, files.length).some((state) => state !== null) || settings.readFrom().some(isExposed),
    settle() {
      const hasEnded = (hold: Hold<Owner>): boolean => {
        if (hold.file === file || isSettled(hold)) return true;
        const { sandbox, process: ownerProcess, lasting } = hold.owner;
        const isDead = livenessOf(ownerProcess) === 'dead';
        // This sandbox has just been found to run nothing, whoever used it before.
        return lasting ? sandbox === owner.sandbox && (isDead || ownerProcess.pid === process.pid) : isDead;
      };
      settleHolds(readHolds<Owner>(env).filter(hasEnded));
      const holds = readHolds(env);
      return subjects
        .flatMap((subject, index) => {
          const change = changeOf(holds, subject);
          return change && before[index] !== null && change.now !== before[index] ? [change] : [];
        })
        .map(noticeOf);
    },
  };
}

/** For a sandbox that has been removed. */
export function settleHoldsOf(env: Environment, sandbox: string): void {
  settleHolds(readHolds<Owner>(env).filter((hold) => isSettled(hold) || hold.owner.sandbox === sandbox));
}
