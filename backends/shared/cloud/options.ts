import * as z from 'zod/mini';
import { duration, size } from '../../../src/config/units.ts';
import { env, text } from '../options.ts';
import { DAY_MS } from './lifetime.ts';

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
