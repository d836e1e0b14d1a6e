import { isWithin } from '../../../src/base/paths.ts';
import type { SandboxRequest } from '../../contract.ts';

/** The safe roots as paths of this machine, less the temp folder, of which a confined sandbox has its own. */
export function safeRootsOnHost({ protections, hostHome, workspace, copyWorkspace }: SandboxRequest): string[] {
  if (copyWorkspace) return [];
  const place = {
    home: hostHome,
    workspace,
    temp: '/tmp',
    ...(isWithin(workspace, hostHome) && { workspaceIsRoot: false as const }),
  };
  return protections(place).writableRoots.filter((root) => root !== place.temp);
}
