import type { CreateSandboxBaseParams, GpuType, Resources } from '@daytona/sdk';
import * as z from 'zod/mini';
import { CLOUD_OPTIONS, CordonError, type Network, option, splitHosts } from '../kit.ts';

const GIB = 1024 ** 3;
const GPU = /^(?:([1-9]\d*)|([a-z][\w-]*)(?::([1-9]\d*))?)$/i;

const gibibytes = option.size.check(
  z.refine((bytes) => bytes % GIB === 0, { error: 'Daytona takes whole gigabytes, such as 4g' }),
);

export const schema = z.strictObject({
  ...CLOUD_OPTIONS,
  // It becomes a line of a Dockerfile. Without one, Daytona would take no CPU, memory or disk.
  image: option.image,
  cpus: z.optional(z.int({ error: 'expected a whole number' }).check(z.gte(1))),
  memory: z.optional(gibibytes),
  disk: z.optional(gibibytes),
  gpus: CLOUD_OPTIONS.gpus.check(
    z.refine((gpus) => gpus === undefined || GPU.test(gpus), {
      error: 'expected a count, a type or both, such as H100:2',
    }),
  ),
});

export type DaytonaOptions = z.infer<typeof schema>;

export function resourcesOf({ cpus, memory, disk, gpus }: DaytonaOptions): Resources {
  const [, bareCount, type, count] = GPU.exec(gpus ?? '') ?? [];
  return {
    cpu: cpus,
    memory: memory && memory / GIB,
    disk: disk && disk / GIB,
    gpu: gpus === undefined ? undefined : Number(bareCount ?? count ?? 1),
    gpuType: type?.toUpperCase() as GpuType | undefined,
  };
}

export type NetworkSettings = Pick<CreateSandboxBaseParams, 'networkBlockAll' | 'networkAllowList' | 'domainAllowList'>;

export function networkSettingsOf(network: Network): NetworkSettings {
  if (network === 'open') return {};
  if (network === 'none' || network.length === 0) return { networkBlockAll: true };
  const { domains, ranges } = splitHosts(network, 'daytona');
  if (ranges.length === 0) return { domainAllowList: domains.join(',') };
  if (domains.length === 0) return { networkAllowList: ranges.join(',') };
  throw new CordonError(
    'UNSUPPORTED',
    'The daytona backend cannot enforce a policy.network that has both names and addresses. List only one kind.',
  );
}
