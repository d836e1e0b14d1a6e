import type { NetworkPolicy } from '@vercel/sandbox';
import * as z from 'zod/mini';
import { CLOUD_OPTIONS, type Network, notOffered, option, splitHosts } from '../kit.ts';

const MEMORY_PER_CPU = 2 * 1024 ** 3;

export const schema = z
  .strictObject({
    ...CLOUD_OPTIONS,
    runtime: z.optional(option.text),
    cpus: z.optional(z.int({ error: 'expected a whole number' }).check(z.gte(1))),
    disk: notOffered("Vercel's disk has a fixed size: remove disk"),
    gpus: notOffered('Vercel has no GPUs: remove gpus'),
  })
  .check(
    z.refine(({ image, runtime }) => image === undefined || runtime === undefined, {
      path: ['runtime'],
      error: 'Vercel takes an image or a runtime, not both',
    }),
    z.refine(
      ({ cpus, memory }) =>
        memory === undefined || (cpus === undefined ? memory % MEMORY_PER_CPU === 0 : memory === cpus * MEMORY_PER_CPU),
      { path: ['memory'], error: 'Vercel gives exactly 2g for each CPU: set cpus, and remove memory' },
    ),
  );

export type VercelOptions = z.infer<typeof schema>;

export const cpusOf = ({ cpus, memory }: VercelOptions): number | undefined =>
  cpus ?? (memory && memory / MEMORY_PER_CPU);

export function networkPolicyOf(network: Network): NetworkPolicy {
  if (network === 'open') return 'allow-all';
  if (network === 'none' || network.length === 0) return 'deny-all';
  const { domains, ranges } = splitHosts(network, 'vercel');
  return { allow: domains, ...(ranges.length > 0 ? { subnets: { allow: ranges } } : {}) };
}
