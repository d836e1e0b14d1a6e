import type { SandboxCreateParams } from 'modal';
import * as z from 'zod/mini';
import { CLOUD_OPTIONS, type Network, notOffered, option, splitHosts } from '../kit.ts';

const MEBIBYTE = 1024 ** 2;

export const schema = z.strictObject({
  ...CLOUD_OPTIONS,
  image: option.image,
  gpus: z.optional(
    option.matching(/^[a-z][\w!+-]*(:[1-9]\d*)?$/i, 'expected a type of GPU, such as T4, or A100:2 for two'),
  ),
  disk: notOffered('Modal has no setting for the size of the disk. Remove it'),
  keep: notOffered("Modal always keeps a sleeping session's files for 30 days. Remove it"),
});

export type ModalOptions = z.infer<typeof schema>;

/** Modal's `cpu` and `memoryMiB` only reserve, and a sandbox may burst past them. A setting of Cordon's is a limit. */
export function resourcesOf({ cpus, memory, gpus, region }: ModalOptions): SandboxCreateParams {
  const mebibytes = memory && Math.ceil(memory / MEBIBYTE);
  return {
    ...(cpus ? { cpu: cpus, cpuLimit: cpus } : {}),
    ...(mebibytes ? { memoryMiB: mebibytes, memoryLimitMiB: mebibytes } : {}),
    ...(gpus ? { gpu: gpus } : {}),
    ...(region ? { regions: [region] } : {}),
  };
}

export function networkOf(network: Network): SandboxCreateParams {
  if (network === 'open') return {};
  if (network === 'none' || network.length === 0) return { blockNetwork: true };
  const { domains, ranges } = splitHosts(network, 'modal');
  return { outboundDomainAllowlist: domains, outboundCidrAllowlist: ranges };
}
