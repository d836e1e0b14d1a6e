import { confineRemotely } from '../../../../backends/shared/bubblewrap/remote.ts';
import { startProcess } from '../../../../src/base/host/spawn.ts';

/** The way that SSH confines, with a noisy local `sh -c` where the SSH channel would be. */
export const throughScripts = () => ({
  create(request) {
    const run = async (script) =>
      startProcess('/bin/sh', ['-c', `printf welcome; echo hello >&2\n${script}`], { env: request.hostEnv });
    let confined = null;
    return {
      async start() {
        confined = await confineRemotely({ run, workspace: request.workspace, request });
        return confined.target;
      },
      spawn: () => confined.spawn(),
      refresh: () => confined.refresh(),
      stop: async () => confined?.stop(),
    };
  },
});
