import { join } from 'node:path';
import { initCommand, SANDBOX_PATHS, type SandboxRequest } from '../kit.ts';
import type { ApptainerOptions, Bind } from './options.ts';

/** `--bind` splits at commas and colons. `--mount` is CSV, so any path can be quoted. */
function mountOf({ source, target, writable }: Bind): string[] {
  const fields = ['type=bind', `source=${source}`, `destination=${target}`, ...(writable ? [] : ['ro'])];
  return ['--mount', fields.map((field) => `"${field.replaceAll('"', '""')}"`).join(',')];
}

/** One `exec` and not an instance, which would be a daemon that outlives its owner. */
export function execArguments(
  { image, nv }: ApptainerOptions,
  { stateDir, hostHome, workspace, network }: SandboxRequest,
  binds: Bind[],
  rootLayer: string[],
): string[] {
  return [
    ...['--quiet', 'exec', '--containall', '--no-eval', '--no-privs', '--no-mount', 'hostfs,bind-paths,cwd,home'],
    // This only names the home. It is among the binds, since Apptainer would mount /tmp over a home that is in it.
    ...['--home', `${join(stateDir, 'home')}:${hostHome}`],
    // The work folder holds /tmp and /var/tmp, which would otherwise share 64 MiB of memory.
    ...['--workdir', stateDir, '--pwd', workspace],
    ...(network === 'open' ? [] : ['--net', '--network', 'none']),
    ...(nv ? ['--nv'] : []),
    ...rootLayer,
    ...binds.flatMap(mountOf),
    image,
    ...initCommand(SANDBOX_PATHS.pipes, false),
  ];
}
