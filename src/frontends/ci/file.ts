import * as z from 'zod/mini';
import { CordonError } from '../../base/errors.ts';
import type { KeyPath } from '../../config/plain.ts';
import { duration } from '../../config/units.ts';
import { readYamlFile } from '../../config/yaml-file.ts';
import { isHostEntry } from '../../policy/hosts.ts';

const matching = (pattern: RegExp, expected: string) => z.string().check(z.regex(pattern, `expected ${expected}`));

/** `needs: build` means `needs: [build]`. */
function oneOrMore<Item extends z.core.$ZodType<string>>(item: Item) {
  return z.pipe(
    z.union([z.array(item), item]),
    z.transform((given): string[] => (typeof given === 'string' ? [given] : given)),
  );
}

const text = matching(/^[^\0]*$/, 'text with no NUL character');
const words = text.check(z.regex(/\S/, 'must not be empty'));
const variable = matching(/^[A-Za-z_]\w*$/, "a variable's name, of letters, digits and underscores");
// It names a folder under --out, beside NAME.log and NAME.patch.
const jobName = matching(
  /^(?!.*\.(log|patch)$)\w[\w.-]{0,63}$/i,
  'a name of up to 64 letters, digits, dots, dashes and underscores, not ending in .log or .patch',
);

const stepShape = {
  run: words,
  agent: words,
  name: words,
  when: z.enum(['success', 'failure', 'always']),
  timeout: duration,
  token_budget: z.int().check(z.minimum(1)),
};
const notAStep = ({ code }: { code: string }) =>
  code === 'invalid_type' ? 'expected a step such as `run: npm test`' : undefined;
const stepSchema = z.partial(z.strictObject(stepShape, { error: notAStep })).check(
  z.refine(({ run, agent }) => (run === undefined) !== (agent === undefined), 'a step takes either run or agent'),
  z.refine(({ run, token_budget }) => !(run && token_budget), 'token_budget is for an agent step'),
);

const jobSchema = z.strictObject({
  steps: z.array(stepSchema).check(z.minLength(1), z.maxLength(200)),
  backend: z.optional(words),
  image: z.optional(words),
  needs: z.optional(oneOrMore(z.string())),
  matrix: z.optional(
    z.record(matching(/^[\w-]+$/, 'a name of letters, digits and dashes'), z.array(text).check(z.minLength(1))),
  ),
  env: z.optional(z.record(variable, text)),
  secrets: z.optional(oneOrMore(variable)),
  network: z.optional(
    z.union([
      z.enum(['none', 'open']),
      z.array(
        z
          .string()
          .check(z.refine(isHostEntry, 'expected a host such as example.com, *.example.com or example.com:8443')),
      ),
    ]),
  ),
  timeout: z.optional(duration),
  artifacts: z.optional(oneOrMore(words)),
});

const fileSchema = z.strictObject({ jobs: z.record(jobName, jobSchema) });

export type WrittenStep = z.output<typeof stepSchema>;
export type WrittenJob = z.output<typeof jobSchema>;

export type JobFile = {
  jobs: ReadonlyMap<string, WrittenJob>;
  /** `file:line: text`, for a key under `jobs`. */
  problem(keyPath: KeyPath, text: string): string;
};

const MAX_PROBLEMS = 10;

/** One error for all of them, so that they can be mended in one go. */
export function refuseIfAny(problems: readonly string[]): void {
  const distinct = [...new Set(problems)];
  if (distinct.length === 0) return;
  const more = distinct.length > MAX_PROBLEMS ? ['There are more mistakes after these.'] : [];
  throw new CordonError('CONFIG', [...distinct.slice(0, MAX_PROBLEMS), ...more].join('\n'));
}

export function readJobFile(path: string): JobFile {
  const { value, locate } = readYamlFile(path, fileSchema);
  const file: JobFile = {
    jobs: new Map(Object.entries(value.jobs)),
    problem: (keyPath, text) => `${locate(['jobs', ...keyPath])}: ${text}`,
  };
  if (file.jobs.size === 0) refuseIfAny([file.problem([], 'there are no jobs. Add one under `jobs`.')]);
  return file;
}
