import { writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { dirname, join } from 'node:path';
import {
  type BubblewrapPlan,
  type ConfinementHost,
  changeOnHost,
  type Environment,
  initCommand,
  type Launched,
  makePrivateFolder,
  projectCacheOf,
  SANDBOX_PATHS,
  type SandboxRequest,
  type StateFolder,
  startProcess,
  thisHost,
} from '../kit.ts';
import { commandEnvironment } from './environment.ts';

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

export function confinementHost(request: SandboxRequest, bwrap: string, { runDir, run }: StateFolder): ConfinementHost {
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
