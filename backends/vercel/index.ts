import type { Driver, DriverContext, FoundSandbox } from '../contract.ts';
import { CloudBackend } from '../shared/cloud/backend.ts';
import { diagnoseByListing } from '../shared/cloud/calls.ts';
import { identify, ownerLabel } from '../shared/cloud/labels.ts';
import { checkCloudRequest, previewOf } from '../shared/cloud/request.ts';
import { limited, VercelApi } from './api.ts';
import { networkPolicyOf, schema } from './options.ts';
import { VercelProvider } from './provider.ts';

async function list({ owner, hostEnv }: DriverContext): Promise<FoundSandbox[]> {
  const api = await VercelApi.connect(hostEnv);
  const sandboxes = await api.call('list sandboxes', async () => {
    const pages = await api.sdk.Sandbox.list({ ...api.access, ...limited(), tags: ownerLabel(owner) });
    return pages.toArray();
  });
  return sandboxes.flatMap(({ name, tags, status }) => {
    const ours = identify(tags, owner);
    const running = status === 'running' || status === 'pending';
    return ours ? [{ ...ours, running, remove: () => api.remove(name) }] : [];
  });
}

const vercel: Driver = (reader) => {
  const options = reader.parse(schema);
  return {
    create(request) {
      checkCloudRequest(request, 'vercel');
      if (typeof networkPolicyOf(request.network) === 'object')
        request.notice('Vercel matches the names in policy.network by TLS, so plain HTTP does not reach them.');
      const connect = async () => new VercelProvider(await VercelApi.connect(request.hostEnv), options, request);
      return new CloudBackend(request, options, connect);
    },
    preview: previewOf,
    list,
    diagnose: (request) => diagnoseByListing('Vercel', () => list(request)),
  };
};

export default vercel;
