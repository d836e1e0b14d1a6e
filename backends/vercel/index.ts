// The driver for Vercel Sandbox, on the cloud base. A shell is a command whose output is read from its log.
import {
  cloudDriver,
  type Driver,
  type DriverContext,
  type FoundSandbox,
  identifySandbox,
  ownerLabel,
} from '../kit.ts';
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
    const ours = identifySandbox(tags, owner);
    const running = status === 'running' || status === 'pending';
    return ours ? [{ ...ours, running, remove: () => api.remove(name) }] : [];
  });
}

const vercel: Driver = (reader) => {
  const options = reader.parse(schema);
  return cloudDriver({
    title: 'Vercel',
    settings: options,
    check({ network, notice }) {
      if (typeof networkPolicyOf(network) === 'object')
        notice('Vercel matches the names in policy.network by TLS, so plain HTTP does not reach them.');
    },
    connect: async (request) => new VercelProvider(await VercelApi.connect(request.hostEnv), options, request),
    list,
  });
};

export default vercel;
