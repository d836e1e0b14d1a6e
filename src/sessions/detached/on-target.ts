import { posix } from 'node:path';
import { CordonError } from '../../base/errors.ts';
import { CANCELLED, LOST, TIMED_OUT } from '../../base/exit-codes.ts';
import { JOBS_FOLDER } from '../../base/paths.ts';
import { quote } from '../../base/text/quote.ts';
import type { InternalOperation } from '../../sandbox/admit.ts';
import type { UnattendedWatch } from '../../sandbox/observe/unattended.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import { compact } from '../../shell/script-text.ts';
import familyScript from '../../shell/scripts/family.sh';
import type { Shell } from '../../shell/shell.ts';
import { type DetachedEnding, type DetachedHandle, LOG_FILE_BYTES, type LogPiece, type Reported } from './records.ts';
import { MAX_REPORT_BYTES, type Reports } from './reports.ts';
import jobScript from './scripts/job.sh';
import runnerScript from './scripts/runner.sh';

type Address = { id: string; folder: string };

/** No supervisor's tag starts like this, so none takes the command for its own. It also keeps a container awake. */
const tagOf = (id: string): string => `detached-${id}.`;

export const folderOnTarget = (home: string, id: string): string => posix.join(home, JOBS_FOLDER, id);

/** Shell text that starts `$_judged_script` beyond the reach of the connection, and returns once it runs. */
export function launcher({ id, folder }: Address, timeoutMs: number | undefined, watch?: UnattendedWatch): string {
  const limit = timeoutMs === undefined ? '' : String(Math.ceil(timeoutMs / 1000));
  const runner = `/bin/sh -c ${quote(compact(familyScript + runnerScript))} cordon-job "$_dir" "$(command -v "$0")"`;
  const start = `${runner} ${quote(limit)} ${LOG_FILE_BYTES} "$_judged_script" ${quote(watch?.program ?? '')} </dev/null >/dev/null 2>&1`;
  // The first shell under the watcher writes its own id.
  const table = watch && [`i /**/${JOBS_FOLDER}/${id}/job`, ...watch.rows].join('\n');
  // `&` would leave SIGINT ignored for good. setsid forks when it already leads a session, in every version.
  return `_dir=${quote(folder)}
(umask 077 && mkdir -p "$_dir") || exit
${table ? `printf %s ${quote(table)} >"$_dir/table" || exit` : ''}
export CORDON_JOB=${tagOf(id)}
if command -v setsid >/dev/null; then set -- setsid setsid; else set -m; set -- nohup; fi
start() { "$@" ${start}; }
if [ "$1" = setsid ]; then start "$@" || exit; else start "$@" >/dev/null 2>&1 & fi
until [ -s "$_dir/runner" ]; do sleep 0.02; done`;
}

/** The command can write its own files, so anything else in them means only that its outcome is unknown. */
function endingOf(state: string): DetachedEnding | undefined {
  if (state === 'running') return undefined;
  if (state === 'timed_out') return TIMED_OUT;
  if (state === 'cancelled') return CANCELLED;
  const code = /^exited (\d{1,3})$/.exec(state)?.[1];
  return code ? { status: 'exited', exitCode: Number(code) } : LOST;
}

/** A command that runs by itself on the target, and keeps its log and exit code there. */
class TargetDetached implements DetachedHandle {
  readonly #job: Address;
  readonly #shell: Shell;
  readonly #signal: AbortSignal;
  readonly #reports: Reports;

  constructor(job: Address, shell: Shell, signal: AbortSignal, reports: Reports) {
    this.#job = job;
    this.#reports = reports;
    this.#shell = shell;
    this.#signal = signal;
  }

  async ending(): Promise<DetachedEnding | undefined> {
    const { size } = this.#reports;
    const answer = await this.#call(`read_reports ${size} ${MAX_REPORT_BYTES - size}`);
    const lineEnd = answer.indexOf('\n');
    const ending = endingOf(answer.toString('latin1', 0, lineEnd));
    await this.#reports.add(answer.subarray(lineEnd + 1), { isRunning: !ending });
    return ending;
  }

  reported(): Reported {
    return this.#reports.rest();
  }

  async read(offset: number): Promise<LogPiece> {
    const ending = await this.ending();
    const answer = await this.#call(`read_log ${offset}`);
    const [heading, from] = /^(\d+)\n/.exec(answer.toString('latin1', 0, 100)) ?? [];
    if (!heading) throw new CordonError('IO', `The files in ${this.#job.folder} on the target are damaged.`);
    return { ending, from: Number(from), bytes: answer.subarray(heading.length) };
  }

  async kill(): Promise<void> {
    await this.#call('stop_job');
  }

  async remove(): Promise<void> {
    await this.#call(`rm -rf "$_dir"; rmdir ${quote(posix.dirname(this.#job.folder))}`);
  }

  async #call(call: string): Promise<Buffer> {
    const { id, folder } = this.#job;
    const script = `_dir=${quote(folder)} _tag=${tagOf(id)}\n${compact(familyScript + jobScript)}\n${call}`;
    return (await this.#shell.script(script, { signal: this.#signal })).stdout;
  }
}

/** Reaches a detached command through its sandbox for as long as `work` takes. The visit is recorded. */
export function visitOnTarget<Result>(
  sandbox: InternalSandbox,
  job: Address & { reports: Reports },
  call: Pick<InternalOperation, 'tool' | 'signal'>,
  work: (handle: DetachedHandle) => Promise<Result>,
): Promise<Result> {
  return sandbox.runAuthorized(
    { ...call, action: { kind: 'files', reads: [], writes: [] } },
    ({ policyShell }, signal) => work(new TargetDetached(job, policyShell.shell, signal, job.reports)),
  );
}
