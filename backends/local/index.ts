// The local backend: shells on this machine, confined by bubblewrap where it works and otherwise only checked.
import * as z from 'zod/mini';
import { confinedTraits, type Driver, probeBubblewrap, safeRootsOnHost } from '../kit.ts';
import { LocalBackend } from './backend.ts';
import { demandForConfinement, MODES, UNCONFINED } from './mode.ts';

// YAML 1.1 tools rewrite a bare `off` as false.
const offAsWord = z.transform((value: unknown) => (value === false ? 'off' : value));
const schema = z.strictObject({ sandbox: z.optional(z.pipe(offAsWord, z.enum(MODES))) });

const local: Driver = (options) => {
  const mode = options.parse(schema).sandbox ?? 'auto';
  return {
    create: (request) => new LocalBackend(mode, request),
    writableOnHost: safeRootsOnHost,
    async preview(request) {
      const works = async () => !(await probeBubblewrap(request));
      const confined = mode !== 'off' && (demandForConfinement(mode, request) !== undefined || (await works()));
      return { possibleHarms: (confined ? confinedTraits(request.network) : UNCONFINED).possibleHarms, onHost: true };
    },
    diagnose: async (request) => (await import('./diagnose.ts')).diagnose(mode, request),
  };
};

export default local;
