import * as z from 'zod/mini';
import { type OptionReader, option } from '../kit.ts';

const BIND = /^([^:]+)(?::(\/[^:]*))?(?::(ro|rw))?$/;

const schema = z.strictObject({
  image: z.optional(option.text),
  binary: z.optional(option.text),
  nv: z.optional(z.boolean()),
  mounts: z.optional(z.array(option.matching(BIND, 'expected HOST_PATH[:/CONTAINER_PATH][:ro]'))),
  env: option.env,
});

export type Bind = { source: string; target: string; writable: boolean };

export type ApptainerOptions = ReturnType<typeof readOptions>;

/** Such as `docker://debian`, which Apptainer downloads and converts. */
export const isUri = (image: string) => /^[a-z][a-z-]+:/.test(image);

export function readOptions(reader: OptionReader) {
  const {
    image = `docker://${option.DEFAULT_IMAGE}`,
    binary,
    nv = false,
    mounts = [],
    env = {},
  } = reader.parse(schema);
  return {
    image: isUri(image) ? image : reader.path(image),
    binary: binary?.includes('/') ? reader.path(binary) : binary,
    nv,
    mounts: mounts.map((written): Bind => {
      const [, from = '', target, flag] = BIND.exec(written) ?? [];
      const source = reader.path(from);
      return { source, target: target ?? source, writable: flag !== 'ro' };
    }),
    env,
  };
}
