import { posix } from 'node:path';
import { CordonError } from '../../base/errors.ts';
import { CANCELLED, LOST, TIMED_OUT } from '../../base/exit-codes.ts';
import { JOBS_FOLDER } from '../../base/paths.ts';
import { quote } from '../../base/text/quote.ts';
import type { Operation } from '../../sandbox/admit.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import { compact } from '../../shell/script-text.ts';
import familyScript from '../../shell/scripts/family.sh';
import type { Shell } from '../../shell/shell.ts';
import { type DetachedEnding, type DetachedHandle, LOG_FILE_BYTES, type LogPiece } from './records.ts';
import jobScript from './scripts/job.sh';
import runnerScript from './scripts/runner.sh';

type Address = { id: string; folder: string };

/** No supervisor's tag starts like this, so none takes the command for its own. It also keeps a container awake. */
const tagOf = (id: string): string => `detached-${id}.`;

export const folderOnTarget = (home: string, id: string): string => posix.join(home, JOBS_FOLDER, id);

/** Shell text that starts `$_judged_script` beyond the reach of the connection, and returns once it runs. */
export function launcher({ id, folder }: Address, timeoutMs: number | undefined): string {
  const limit = timeoutMs === undefined ? '' : String(Math.ceil(timeoutMs / 1000));
  const runner = `/bin/sh -c ${quote(compact(familyScript + runnerScript))} cordon-job "$_dir" "$(command -v "$0")"`;
  const start = `${runner} ${quote(limit)} ${LOG_FILE_BYTES} "$_judged_script" </dev/null >/dev/null 2>&1`;
  // `&` would leave SIGINT ignored for good. setsid forks when it already leads a session, in every version.
  return `_dir=${quote(folder)}
(umask 077 && mkdir -p "$_dir") || exit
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

  constructor(job: Address, shell: Shell, signal: AbortSignal) {
    this.#job = job;
    this.#shell = shell;
    this.#signal = signal;
  }

  async ending(): Promise<DetachedEnding | undefined> {
    return endingOf((await this.#call('state')).toString().trim());
  }

  async read(offset: number): Promise<LogPiece> {
    const answer = await this.#call(`read_log ${offset}`);
    const [heading, state, from] = /^(.*)\n(\d+)\n/.exec(answer.toString('latin1', 0, 100)) ?? [];
    if (!heading || !state) throw new CordonError('IO', `The files in ${this.#job.folder} on the target are damaged.`);
    return { ending: endingOf(state), from: Number(from), bytes: answer.subarray(heading.length) };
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
  job: Address,
  call: Pick<Operation, 'tool' | 'signal'>,
  work: (handle: DetachedHandle) => Promise<Result>,
): Promise<Result> {
  return sandbox.runAuthorized(
    { ...call, action: { kind: 'files', reads: [], writes: [] } },
    ({ policyShell }, signal) => work(new TargetDetached(job, policyShell.shell, signal)),
  );
}
