import { stringify } from 'yaml';
import { runJobFile } from '../../../src/frontends/ci/run.ts';

export const steps = (...scripts) => ({ steps: scripts.map((run) => ({ run })) });

/** Beside the checkout, as a file from the base branch would be. */
export function jobFile(w, jobs) {
  w.write('~/jobs.yaml', typeof jobs === 'string' ? jobs : stringify({ jobs }));
  return w.path('~/jobs.yaml');
}

/** Runs the jobs in this process. `job(name)` is one result, and `said` has the notices. */
export async function runJobs(w, jobs, { env = {}, load = {}, ...options } = {}) {
  const lines = [];
  const said = [];
  const result = await runJobFile({
    file: jobFile(w, jobs),
    load: { cwd: w.workspace, env: { ...w.env, ...env }, ...load },
    parallel: 4,
    signal: new AbortController().signal,
    watcher: { planned() {}, activity() {}, finished() {}, lines: async (_, shown) => void lines.push(...shown) },
    notice: (text) => said.push(text),
    ...options,
  });
  return {
    ...result,
    log: lines.join('\n'),
    said,
    job: (wanted) => result.jobs.find(({ name }) => name === wanted),
    statuses: Object.fromEntries(result.jobs.map(({ name, status }) => [name, status])),
  };
}

/** The lines that a CI system or a terminal would act on. */
export function obeyedIn(text) {
  const lines = text.replace(/\p{Default_Ignorable_Code_Point}/gu, '').split(/[\r\n]/);
  return lines.filter((line) => /^\s*::|##\w*\[|[^\P{Cc}\t]/u.test(line));
}
