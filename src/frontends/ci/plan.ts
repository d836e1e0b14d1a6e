import { posix } from 'node:path';
import { CordonError } from '../../base/errors.ts';
import { suggest } from '../../config/nearest.ts';
import { unique } from '../../config/plain.ts';
import type { Network } from '../../policy/types.ts';
import { type JobFile, refuseIfAny, type WrittenJob, type WrittenStep } from './file.ts';

export type CiStep = {
  kind: 'run' | 'agent';
  /** The script, or the agent's task. */
  text: string;
  name: string;
  when: 'success' | 'failure' | 'always';
  timeoutMs: number | undefined;
  tokenBudget: number | undefined;
};

/** What gets one sandbox: a job of the file, or one combination of its matrix. */
export type CiJob = {
  /** `test-2` for the second combination of `test`. */
  name: string;
  /** Its key in the file. */
  key: string;
  matrix: Record<string, string>;
  /** Keys in the file. */
  needs: string[];
  backend: string | undefined;
  image: string | undefined;
  network: Network | undefined;
  env: Record<string, string>;
  secrets: string[];
  timeoutMs: number;
  steps: CiStep[];
  artifacts: string[];
};

const MAX_JOBS = 1000;
const DEFAULT_TIMEOUT_MS = 3_600_000;
const MATRIX_REFERENCE = /\$(?:\{(MATRIX_\w+)\}|(MATRIX_\w+))/g;
/** Every combination holds its own copy of these texts, and a value can be repeated in them. */
const MAX_FILLED_LENGTH = 100_000;

const variableOf = (axis: string): string => `MATRIX_${axis.toUpperCase().replaceAll('-', '_')}`;

/** The last axis changes fastest. */
function combinationsOf(matrix: Record<string, string[]>): Record<string, string>[] {
  return Object.entries(matrix).reduce<Record<string, string>[]>(
    (rows, [axis, values]) => rows.flatMap((row) => values.map((value) => ({ ...row, [axis]: value }))),
    [{}],
  );
}

function stepOf(written: WrittenStep, text: string): CiStep {
  const kind = written.run === undefined ? 'agent' : 'run';
  const [first = '', ...rest] = text.trim().split('\n');
  return {
    kind,
    text,
    name: written.name ?? (rest.length > 0 ? `${first} …` : first),
    // An agent is often there to explain or mend a failure.
    when: written.when ?? (kind === 'agent' ? 'always' : 'success'),
    timeoutMs: written.timeout,
    tokenBudget: written.token_budget,
  };
}

function expand(file: JobFile, key: string, written: WrittenJob): CiJob[] {
  const refuse = (at: PropertyKey[], text: string): never => {
    throw new CordonError('CONFIG', file.problem([key, ...at], text));
  };
  const axes = Object.keys(written.matrix ?? {});
  const variables = axes.map(variableOf);
  if (unique(variables).length < axes.length) refuse(['matrix'], 'two keys make the same variable. Rename one.');

  return combinationsOf(written.matrix ?? {}).map((matrix, index) => {
    const name = axes.length > 0 ? `${key}-${index + 1}` : key;
    const values = new Map(Object.entries(matrix).map(([axis, value]) => [variableOf(axis), value]));
    const fill = (text: string, ...at: PropertyKey[]): string => {
      let length = 0;
      return text.replace(MATRIX_REFERENCE, (_, braced?: string, bare?: string) => {
        const variable = braced ?? bare ?? '';
        const value =
          values.get(variable) ?? refuse(at, `the matrix has no ${variable}. ${suggest(variable, variables)}`);
        length += value.length;
        return length > MAX_FILLED_LENGTH ? refuse(at, 'the matrix adds over 100,000 characters to this.') : value;
      });
    };
    const artifactOf = (pattern: string, position: number): string => {
      const filled = fill(pattern, 'artifacts', position);
      if (!/^(\/|~(\/|$))/.test(filled) && !filled.split('/').includes('..')) return posix.normalize(filled);
      return refuse(['artifacts', position], `an artifact must be a path in the workspace, with no "..": ${filled}`);
    };
    const env = Object.entries(written.env ?? {}).map(([variable, value]) => [variable, fill(value, 'env', variable)]);
    return {
      name,
      key,
      matrix,
      needs: unique(written.needs ?? []),
      backend: written.backend,
      image: written.image && fill(written.image, 'image'),
      network: written.network?.length === 0 ? 'none' : written.network,
      env: { CI: 'true', ...Object.fromEntries([...env, ...values]), CORDON_JOB_NAME: name },
      secrets: written.secrets ?? [],
      timeoutMs: written.timeout ?? DEFAULT_TIMEOUT_MS,
      // A script gets the values as variables only, so that they stay data.
      steps: written.steps.map((step, at) => stepOf(step, step.run ?? fill(step.agent ?? '', 'steps', at, 'agent'))),
      artifacts: (written.artifacts ?? []).map(artifactOf),
    };
  });
}

function checkSize({ jobs, problem }: JobFile): void {
  let total = 0;
  for (const [key, { matrix = {} }] of jobs) {
    total += Object.values(matrix).reduce((product, { length }) => product * length, 1);
    if (total <= MAX_JOBS) continue;
    refuseIfAny([
      problem([key, 'matrix'], `this makes more than ${MAX_JOBS} jobs, which is the limit. Split the file.`),
    ]);
  }
}

/** The keys, each after those that it needs, and otherwise in the order of the file. */
function inOrderOfNeeds({ jobs, problem }: JobFile): string[] {
  const ordered = new Set<string>();
  function visit(key: string, chain: string[]): void {
    if (ordered.has(key)) return;
    const path = [...chain, key];
    for (const [position, need] of (jobs.get(key)?.needs ?? []).entries()) {
      const refuse = (text: string): void => refuseIfAny([problem([key, 'needs', position], text)]);
      if (!jobs.has(need)) {
        const others = [...jobs.keys()].filter((other) => other !== key);
        refuse(`${key} needs "${need.slice(0, 80)}", and there is no such job. ${suggest(need, others)}`);
      }
      if (path.includes(need)) {
        refuse(
          `needs has a cycle: ${[...path.slice(path.indexOf(need)), need].join(' -> ')}. Remove one of its links.`,
        );
      }
      visit(need, path);
    }
    ordered.add(key);
  }
  for (const key of jobs.keys()) visit(key, []);
  return [...ordered];
}

/** Case is ignored, as it is by the file systems of macOS. */
function checkNames({ problem }: JobFile, jobs: readonly CiJob[]): void {
  const owners = new Map<string, string>();
  for (const { name, key } of jobs) {
    const owner = owners.get(name.toLowerCase());
    if (owner) refuseIfAny([problem([key], `${key} and ${owner} would share the folder ${name}. Rename one.`)]);
    owners.set(name.toLowerCase(), key);
  }
}

function select(jobs: readonly CiJob[], only: readonly string[]): CiJob[] {
  for (const wanted of only) {
    if (jobs.some(({ name, key }) => wanted === name || wanted === key)) continue;
    const hint = suggest(wanted, unique(jobs.map(({ key }) => key)));
    throw new CordonError('INVALID_ARGUMENT', `--only: there is no job "${wanted}". ${hint}`);
  }
  const keys = new Set(only);
  const isChosen = ({ name, key }: CiJob): boolean => keys.has(key) || only.includes(name);
  for (const job of jobs.toReversed()) {
    if (isChosen(job)) for (const need of job.needs) keys.add(need);
  }
  return jobs.filter(isChosen);
}

/** The jobs to run, each after those that it needs. `only` names jobs or combinations, and brings in their needs. */
export function planJobs(file: JobFile, only: readonly string[] = []): CiJob[] {
  checkSize(file);
  const jobs = inOrderOfNeeds(file).flatMap((key) => {
    const written = file.jobs.get(key);
    return written ? expand(file, key, written) : [];
  });
  checkNames(file, jobs);
  return only.length > 0 ? select(jobs, only) : jobs;
}
