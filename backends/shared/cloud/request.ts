import { refuseHomeAsWorkspace } from '../../../src/base/host/user-settings.ts';
import type { SandboxRequest } from '../../contract.ts';
import { confinedHarms } from '../harms.ts';

/** Call it from `create`. What becomes of `network` is each driver's to say. */
export function checkCloudRequest(request: SandboxRequest, backend: string): void {
  refuseHomeAsWorkspace(request, backend);
  if (request.ports.length > 0) request.notice(`The ${backend} backend does not publish terminal.ports.`);
  if (request.credentials.length > 0) request.notice(`The ${backend} backend does not lend terminal.credentials.`);
}

export const previewOf = async ({ network }: SandboxRequest) => ({
  possibleHarms: confinedHarms(network),
  containerMounts: [],
  onHost: false,
});
