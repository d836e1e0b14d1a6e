import { posix } from 'node:path';
import * as z from 'zod/mini';
import { type OptionReader, option } from '../kit.ts';

// The last five only tune other people's setups, and are accepted so that a `docker run -v` value can be pasted.
const MOUNT_FLAG = '(?:ro|rw|z|Z|cached|delegated|consistent)';
const MOUNT = new RegExp(`^([^:]+)(?::(~|~?/[^:]*))?(?::(${MOUNT_FLAG}(?:,${MOUNT_FLAG})*))?$`);
const VOLUME_NAME = /^[a-zA-Z0-9][\w.-]+$/;

const inWorkspace = (path: string) => !/^(\/|~|\.\.(\/|$)|\.\/?$|\.git(\/|$))/.test(posix.normalize(path));

const schema = z.strictObject({
  image: option.image,
  cpus: z.optional(z.number().check(z.gte(0.01))),
  memory: z.optional(option.size),
  pids: z.optional(z.int().check(z.gte(32))),
  mounts: z.optional(z.array(option.matching(MOUNT, 'expected HOST_PATH[:/CONTAINER_PATH][:ro]'))),
  shadow: z.optional(
    z.array(z.string().check(z.refine(inWorkspace, { error: 'expected a folder in the workspace, such as .venv' }))),
  ),
  network: z.optional(z.union([z.boolean(), option.matching(/^[\w.:-]+$/, "expected a Docker network's name")])),
  env: option.env,
  user: z.optional(
    z.union([z.int().check(z.gte(0)), option.matching(/^[\w.-]+(:[\w.-]+)?$/, 'expected USER or USER:GROUP')]),
  ),
  gpus: z.optional(
    z.union(
      [z.literal('all'), z.int().check(z.gte(1)), z.array(z.union([z.string(), z.int()])).check(z.minLength(1))],
      {
        error: 'expected all, a count or a list of devices',
      },
    ),
  ),
  runtime: z.optional(option.text),
});

/** `target` may start with `~`. */
export type ExtraMount = { type: 'bind' | 'volume'; source: string; target: string; readOnly: boolean };

export type DockerOptions = ReturnType<typeof readOptions>;

function readMount(written: string, reader: OptionReader): ExtraMount {
  const [, from = '', target, flags = ''] = MOUNT.exec(written) ?? [];
  const readOnly = flags.split(',').includes('ro');
  if (target && VOLUME_NAME.test(from)) return { type: 'volume', source: from, target, readOnly };
  const source = reader.path(from);
  return { type: 'bind', source, target: target ?? source, readOnly };
}

export function readOptions(reader: OptionReader) {
  const { mounts, shadow, network, env = {}, user, ...rest } = reader.parse(schema);
  return {
    ...rest,
    mounts: (mounts ?? []).map((written) => readMount(written, reader)),
    shadow: shadow ?? [],
    network: network === false ? 'none' : network === true ? undefined : network,
    env,
    user: user?.toString(),
  };
}
