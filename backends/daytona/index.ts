// The driver for Daytona, on the cloud base. A shell is a command whose output is read from its log.
import {
  CordonError,
  cloudDriver,
  type Driver,
  type DriverContext,
  type FoundSandbox,
  identifySandbox,
  ownerLabel,
  type SandboxRequest,
} from '../kit.ts';
import { DaytonaApi, isRemoved } from './api.ts';
import { type DaytonaOptions, networkSettingsOf, schema } from './options.ts';
import { DaytonaProvider } from './provider.ts';

function checkRequest(options: DaytonaOptions, request: SandboxRequest): void {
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
      const ours = identifySandbox(sandbox.labels, owner);
      if (ours && !isRemoved(sandbox))
        found.push({ ...ours, running: sandbox.state === 'started', remove: () => api.remove(sandbox.id) });
    }
    return found;
  });
}

const daytona: Driver = (reader) => {
  const options = reader.parse(schema);
  return cloudDriver({
    title: 'Daytona',
    settings: options,
    check: (request) => checkRequest(options, request),
    connect: async (request) =>
      new DaytonaProvider(await DaytonaApi.connect(request.hostEnv, options.region), options, request),
    list: (context) => list(options, context),
  });
};

export default daytona;
