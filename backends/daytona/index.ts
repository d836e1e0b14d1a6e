import { CordonError } from '../../src/base/errors.ts';
import type { Driver, DriverContext, FoundSandbox, SandboxRequest } from '../contract.ts';
import { CloudBackend } from '../shared/cloud/backend.ts';
import { diagnoseByListing } from '../shared/cloud/calls.ts';
import { identify, ownerLabel } from '../shared/cloud/labels.ts';
import { checkCloudRequest, previewOf } from '../shared/cloud/request.ts';
import { DaytonaApi, isRemoved } from './api.ts';
import { type DaytonaOptions, networkSettingsOf, schema } from './options.ts';
import { DaytonaProvider } from './provider.ts';

function checkRequest(options: DaytonaOptions, request: SandboxRequest): void {
  checkCloudRequest(request, 'daytona');
  networkSettingsOf(request.network);
  if (options.gpus !== undefined && request.session !== null) {
    throw new CordonError(
      'UNSUPPORTED',
      'Daytona deletes a sandbox that has a GPU when it stops, so it cannot hold a session. Remove gpus, or --session.',
    );
  }
}

async function list(options: DaytonaOptions, { owner, hostEnv }: DriverContext): Promise<FoundSandbox[]> {
  const api = await DaytonaApi.connect(hostEnv, options.region);
  return api.call('list sandboxes', async () => {
    const found: FoundSandbox[] = [];
    for await (const sandbox of api.client.list({ labels: ownerLabel(owner) })) {
      const ours = identify(sandbox.labels, owner);
      if (ours && !isRemoved(sandbox))
        found.push({ ...ours, running: sandbox.state === 'started', remove: () => api.remove(sandbox.id) });
    }
    return found;
  });
}

const daytona: Driver = (reader) => {
  const options = reader.parse(schema);
  return {
    create(request) {
      checkRequest(options, request);
      const connect = async () =>
        new DaytonaProvider(await DaytonaApi.connect(request.hostEnv, options.region), options, request);
      return new CloudBackend(request, options, connect);
    },
    preview: previewOf,
    list: (context) => list(options, context),
    diagnose: (request) => diagnoseByListing('Daytona', () => list(options, request)),
  };
};

export default daytona;
