// Finds bubblewrap on this machine, and tries it.
import { CordonError } from '../../../src/base/errors.ts';
import { hostMachine } from '../../../src/base/host/host-machine.ts';
import { findProgram } from '../../../src/base/host/programs.ts';
import { startProcess } from '../../../src/base/host/spawn.ts';
import type { SandboxRequest } from '../../contract.ts';
import { initCommand, SandboxInit } from '../init.ts';
import { namespaceArguments } from './arguments.ts';
import { BubblewrapUnavailable, explainFailure, notInstalled } from './failure.ts';
import { mountArguments } from './layers.ts';

export function findBubblewrap({ hostEnv, workspace }: SandboxRequest): string {
  if (process.platform !== 'linux') {
    throw new BubblewrapUnavailable('bubblewrap runs only on Linux', 'For isolation, use the docker backend.');
  }
  const program = findProgram('bwrap', hostEnv, workspace);
  if (!program) throw notInstalled();
  return program;
}

/** Why bubblewrap does not work here, found with the real namespaces and nothing written. */
export async function probeBubblewrap(request: SandboxRequest): Promise<CordonError | undefined> {
  try {
    const mounts = mountArguments([], { overlay: false, perms: false });
    const args = [...namespaceArguments(request.network), ...mounts, ...initCommand('/', false)];
    const started = startProcess(findBubblewrap(request), args, { env: { PATH: request.hostEnv.PATH } });
    const init = new SandboxInit(
      { process: started, kill: () => started.child.kill('SIGKILL') },
      async () => 'busy',
      '/',
    );
    const failure = await init.started();
    await init.stop();
    return failure && (await explainFailure(failure, hostMachine(request.hostEnv, request.workspace)));
  } catch (error) {
    if (error instanceof CordonError) return error;
    throw error;
  }
}
