// A whole driver. It starts each shell under a program of your choice, such as `nice`, `taskset` or `nix develop -c`:
//
//   terminal: { backend: gentle }
//   backends:
//     gentle: { type: ./launcher-driver.mjs, launcher: [nice, -n, '19'] }
//
// `cordon doctor --conformance` then checks it. A copy needs a folder where `cordon` and `zod` are installed.
import { CordonError, option, startProcess } from 'cordon/driver';
import * as z from 'zod/mini';

const possibleHarms = ['workspace', 'machine', 'remote'];

/** @type {import('cordon/driver').Driver} */
export default function launcherDriver(options) {
  const { launcher } = options.parse(z.strictObject({ launcher: z.array(option.text) }));
  const [program, ...args] = [...launcher, 'sh'];
  return {
    preview: async () => ({ possibleHarms, onHost: true }),
    create({ workspace, hostHome, hostEnv, network, requireSandbox, copyWorkspace }) {
      // A driver refuses what it cannot enforce.
      if (network !== 'open' || requireSandbox || copyWorkspace) {
        throw new CordonError(
          'UNSUPPORTED',
          'This driver confines nothing. It needs `policy.network: open` and the default pack.',
        );
      }
      const enforced = { filesystem: false, network: false, processes: false };
      return {
        start: async () => ({ label: program, workspace, workspaceKind: 'shared', enforced, possibleHarms }),
        spawn: async () => startProcess(program, args, { env: { PATH: hostEnv.PATH, HOME: hostHome } }),
        async stop() {},
      };
    },
  };
}
