import {
  CordonError,
  confinedHarms,
  isWithin,
  refuseHomeAsWorkspace,
  refuseUnenforceable,
  type SandboxRequest,
} from '../kit.ts';
import type { ApptainerOptions } from './options.ts';

export const ROOT_WARNING =
  "Apptainer leaves /proc/sys and /sys writable to root, so root's commands can change the machine from inside";

export const isRoot = () => process.getuid?.() === 0;

export function traitsOf(options: ApptainerOptions, { network, workspace }: SandboxRequest, safeRoots: string[]) {
  const reachesMachine =
    isRoot() || options.mounts.some(({ writable }) => writable) || safeRoots.some((root) => !isWithin(workspace, root));
  const possibleHarms = confinedHarms(network);
  if (reachesMachine) possibleHarms.push('machine');
  return {
    enforced: { filesystem: !isRoot(), network: network !== 'open', processes: true },
    loopbackOnly: network !== 'open',
    possibleHarms,
  };
}

export function refuseWhatApptainerCannot({ mounts }: ApptainerOptions, request: SandboxRequest): void {
  refuseUnenforceable(request, 'apptainer', { hasProxy: true });
  refuseHomeAsWorkspace(request, 'apptainer');
  const { workspace, hostHome } = request;
  const exposing = mounts.find(({ source }) => isWithin(source, hostHome));
  if (exposing) {
    throw new CordonError(
      'CONFIG',
      `${exposing.source}, in the backend's \`mounts\`, holds your home folder and its keys. Mount a narrower folder.`,
    );
  }
  const twin = mounts.find(
    ({ source, target }) => isWithin(source, workspace) && (request.copyWorkspace || source !== target),
  );
  if (twin) {
    throw new CordonError(
      'CONFIG',
      `${twin.source}, in the backend's \`mounts\`, would show the workspace without its protections. ` +
        'Mount a narrower folder.',
    );
  }
  if (isRoot() && request.requireSandbox) {
    throw new CordonError(
      'UNSUPPORTED',
      `The policy requires a sandbox, but ${ROOT_WARNING}. Run as an ordinary user.`,
    );
  }
}
