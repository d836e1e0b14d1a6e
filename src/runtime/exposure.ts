import { fileURLToPath } from 'node:url';
import type { ConfiguredDriver, SandboxRequest } from '../../backends/contract.ts';
import { recordWritable, tempFolderOf } from '../base/host/writable.ts';
import { isWithin } from '../base/paths.ts';
import type { Settings } from '../config/settings.ts';
import type { InternalSandbox } from '../sandbox/sandbox.ts';

/** The folders of this machine that a sandbox is given, or that its changes are brought back to. */
export function exposedFolders(driver: ConfiguredDriver, request: SandboxRequest): string[] {
  const { workspace, hostHome, copyWorkspace } = request;
  const isProject = !copyWorkspace && !isWithin(workspace, hostHome);
  return [...(isProject ? [workspace] : []), ...(driver.writableOnHost?.(request) ?? [])];
}

export function recordExposure({ env }: Settings, folders: string[], request: SandboxRequest): void {
  const added = recordWritable(env, folders);
  const ownCode = [fileURLToPath(import.meta.url), process.execPath];
  const folder = added.find((each) => ownCode.some((path) => isWithin(each, path)));
  if (folder) {
    request.notice(
      `Warning: Cordon, or the Node that runs it, is installed in ${folder}, which the sandbox can write. A command could change it, and the next run would not be confined. For code that you do not trust, run a Cordon that is installed elsewhere.`,
    );
  }
}

/** Commands on this machine that nothing confines share its temp folder, and the policy lets them write there. */
export function recordSharedTemp({ env }: Settings, sandbox: InternalSandbox): void {
  if (sandbox.workspaceKind === 'shared' && !sandbox.info.enforced.filesystem) recordWritable(env, [tempFolderOf(env)]);
}
