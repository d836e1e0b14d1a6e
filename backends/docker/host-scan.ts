import { CordonError } from '../../src/base/errors.ts';
import { kindOf } from '../../src/base/host/folders.ts';
import { gitUserSection } from '../../src/base/host/user-settings.ts';
import type { SandboxRequest } from '../contract.ts';
import type { DockerOptions } from './options.ts';
import { type ScannedShares, scanShares } from './shares.ts';

/** What a plan needs to know of the host. A copy has no shares. */
export type HostScan = { shares: ScannedShares | undefined; gitUser: string };

/** It only reads, and needs no daemon, so it can run while the daemon is being asked. */
export async function scanHost(options: DockerOptions, request: SandboxRequest): Promise<HostScan> {
  const { workspace, copyWorkspace } = request;
  if (!copyWorkspace && kindOf(workspace) !== 'folder') {
    throw new CordonError('NOT_FOUND', `The workspace ${workspace} is gone, so there is nothing to mount.`);
  }
  const [gitUser, shares] = await Promise.all([
    gitUserSection(request),
    copyWorkspace ? undefined : scanShares(options, request),
  ]);
  return { shares, gitUser };
}
