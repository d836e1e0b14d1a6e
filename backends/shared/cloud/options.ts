// The settings that all cloud backends have, and what they mean at a provider.

import { isIPv4 } from 'node:net';
import * as z from 'zod/mini';
import { CordonError } from '../../../src/base/errors.ts';
import { duration, size } from '../../../src/config/units.ts';
import type { SandboxRequest } from '../../contract.ts';
import { env, text } from '../options.ts';

const DAY_MS = 86_400_000;
/** Well within the shortest life that any plan allows. */
const LONGEST_LINGER_MS = 30 * 60_000;

type Request = Pick<SandboxRequest, 'session' | 'idleSeconds'>;

/** How long a sandbox runs on once no Cordon keeps it awake. */
export function lingerMs({ session, idleSeconds }: Request, leaseMs: number): number {
  return Math.min(Math.max(3 * leaseMs, session === null ? 0 : idleSeconds * 1000), LONGEST_LINGER_MS);
}

/** How long the provider keeps a sleeping sandbox's files. One with no name can be woken only by this process. */
export const keepMs = ({ session }: Request, keep: number): number => (session === null ? DAY_MS : keep);

/** Calls `renew` well before each linger has passed, until `signal`. One that fails is left to the next. */
export function keepAwake(linger: number, signal: AbortSignal, renew: () => Promise<unknown>): void {
  let renewing = false;
  const timer = setInterval(async () => {
    if (renewing) return;
    renewing = true;
    await renew().catch(() => {});
    renewing = false;
  }, linger / 3).unref();
  signal.addEventListener('abort', () => clearInterval(timer));
}

/** The settings of every cloud backend. A driver spreads these into its schema. Sizes are bytes, times milliseconds. */
export const CLOUD_OPTIONS = {
  image: z.optional(text),
  cpus: z.optional(z.number().check(z.positive())),
  memory: z.optional(size),
  disk: z.optional(size),
  region: z.optional(text),
  gpus: z.optional(z.pipe(z.union([text, z.int().check(z.gte(1))]), z.transform(String))),
  env,
  /** How long commands outlive a Cordon that was killed or cut off. */
  lease: z._default(
    duration.check(z.refine((milliseconds) => milliseconds >= 4000, { error: 'expected at least 4s' })),
    60_000,
  ),
  /** How long the provider keeps a sleeping session's files. */
  keep: z._default(
    duration.check(z.refine((milliseconds) => milliseconds >= DAY_MS, { error: 'expected at least 1d' })),
    7 * DAY_MS,
  ),
};

/** For a setting that other providers have. The error then has its file, line and key. */
export const notOffered = (why: string) => z.optional(z.never({ error: why }));

const DOMAIN = /^(\*\.)?[\w-]+(\.[\w-]+)*$/;

/** A `policy.network` list for a provider that filters by domain and by IPv4 range, on whatever port. */
export function splitHosts(hosts: string[], backend: string): { domains: string[]; ranges: string[] } {
  const unfit = hosts.find((host) => !DOMAIN.test(host));
  if (unfit !== undefined) {
    throw new CordonError(
      'UNSUPPORTED',
      `The ${backend} backend cannot enforce "${unfit}" of policy.network. List names or IPv4 addresses, without ports.`,
    );
  }
  return { domains: hosts.filter((host) => !isIPv4(host)), ranges: hosts.filter(isIPv4).map((host) => `${host}/32`) };
}
