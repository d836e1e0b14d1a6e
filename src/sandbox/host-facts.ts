import { accessSync, constants, lstatSync, readlinkSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { orUndefined } from '../base/errors.ts';
import { statOf } from '../base/host/folders.ts';
import { hostMachine } from '../base/host/host-machine.ts';
import type { Settings } from '../config/settings.ts';
import type { PathFact, TargetFacts, TargetQuery } from '../policy/types.ts';

const MAX_LINKS = 40;

/** Follows links as src/shell/scripts/resolve.sh does on a target. */
export function resolveOnHost(path: string): PathFact {
  const rest = path.split('/').reverse();
  let real = '/';
  let entry: string | undefined;
  for (let links = 0; rest.length; ) {
    const next = join(real, rest.pop() ?? '');
    const isLink =
      next.length > real.length && orUndefined(() => lstatSync(next, { throwIfNoEntry: false })?.isSymbolicLink());
    const target = isLink && ++links <= MAX_LINKS ? orUndefined(() => readlinkSync(next)) : undefined;
    if (target === undefined) real = next;
    else {
      if (!rest.length) entry ??= next;
      if (target.startsWith('/')) real = '/';
      rest.push(...target.split('/').reverse());
    }
  }
  const stats = statOf(real);
  const kind = !stats ? 'missing' : stats.isDirectory() ? 'directory' : stats.isFile() ? 'file' : 'other';
  return { real, entry: entry ?? real, kind };
}

/** Answers the policy's questions about this machine, with no shell. */
export async function factsOnHost({ env, workspace, cwd }: Settings, questions: TargetQuery): Promise<TargetFacts> {
  const tracked = new Set<string>();
  for (const path of questions.tracked) {
    const listed = await hostMachine(env, workspace).git(dirname(path), ['ls-files', '--', basename(path)]);
    if (listed) tracked.add(path);
  }
  const programs = questions.programs.flatMap((name) => {
    const candidates = (env.PATH ?? '').split(':').map((folder) => resolveOnHost(resolve(cwd, folder, name)));
    const found = candidates.find(
      ({ real, kind }) => kind === 'file' && orUndefined(() => accessSync(real, constants.X_OK) ?? true),
    );
    return found ? [[name, found.real] as const] : [];
  });
  return {
    paths: new Map(questions.paths.map((path) => [path, resolveOnHost(path)])),
    tracked,
    programs: new Map(programs),
  };
}
