import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { openAuditLog } from '../audit/log.ts';
import { CordonError } from '../base/errors.ts';
import { type Session, Sessions } from '../runtime/named-sessions.ts';
import { claimSandbox } from '../runtime/owners.ts';
import { stateDirOf } from '../runtime/request.ts';
import { openRuntime, openSandbox, type Runtime, type RuntimeOptions } from '../runtime/runtime.ts';
import { followKeyStores } from './detached/key-changes.ts';
import { HostDetached } from './detached/on-host.ts';
import { visitOnTarget } from './detached/on-target.ts';
import {
  type DetachedCommand,
  DetachedCommands,
  type DetachedEnding,
  type DetachedHandle,
  NOTHING_REPORTED,
} from './detached/records.ts';
import { Reports } from './detached/reports.ts';

/** What one profile keeps between invocations: its sessions and their detached commands. */
export class SessionManager implements AsyncDisposable {
  readonly options: RuntimeOptions;
  readonly runtime: Runtime;
  readonly sessions: Sessions;
  readonly jobs: DetachedCommands;

  private constructor(options: RuntimeOptions, runtime: Runtime) {
    this.options = options;
    this.runtime = runtime;
    this.sessions = new Sessions(runtime.store);
    this.jobs = new DetachedCommands(runtime.store);
  }

  static async open(options: RuntimeOptions): Promise<SessionManager> {
    const runtime = await openRuntime(options);
    try {
      return new SessionManager(options, runtime);
    } catch (error) {
      await runtime.close();
      throw error;
    }
  }

  session(name: string): Session | undefined {
    return this.sessions.list().find((session) => session.name === name);
  }

  /** By its id, or the newest of the session with that name. */
  job(name: string): DetachedCommand {
    const jobs = this.jobs.list();
    const job = jobs.find(({ id }) => id === name) ?? jobs.findLast(({ session }) => session === name);
    if (job) return job;
    const problem = this.session(name)
      ? `The session ${name} has no detached command`
      : `There is no detached command or session "${name}"`;
    throw new CordonError(
      'NOT_FOUND',
      `${problem}. \`cordon ps\` lists them, and \`cordon exec --detach\` starts one.`,
    );
  }

  /** The options that give the session's own settings, wherever the user is now. */
  optionsFor({ backend, workspace, configFile }: Session): RuntimeOptions {
    const { options } = this;
    if (options.scratchWorkspace) return { ...options, backend };
    // A project that has been deleted must not make its session impossible to reach.
    const folders = existsSync(workspace) ? { workspace, cwd: workspace } : { scratchWorkspace: workspace };
    return {
      ...options,
      ...folders,
      backend,
      configFile: configFile && existsSync(configFile) ? configFile : undefined,
    };
  }

  /** Reaches a command for as long as `work` takes. `tool` names the visit in the audit. */
  async visit<Result>(
    job: DetachedCommand,
    tool: string,
    work: (handle: DetachedHandle) => Promise<Result>,
  ): Promise<Result> {
    const session = this.session(job.session);
    if (!session) throw new CordonError('NOT_FOUND', `The session ${job.session} has been stopped.`);
    if (job.holder) return work(new HostDetached(job, this.logFolder(session.id, job.id), this.jobs));
    const release = claimSandbox(this.runtime.settings.home, {
      id: session.id,
      backend: session.backend,
      watching: true,
    });
    try {
      await using sandbox = await openSandbox({ ...this.optionsFor(session), session: session.name, attachOnly: true });
      if (sandbox.info.target !== job.target) {
        const moved = `The detached command ${job.id} ran on ${job.target}, but its backend now means ${sandbox.info.target}.`;
        throw new CordonError('CONFIG', `${moved} Change the config back to reach it.`);
      }
      if (!job.ending) followKeyStores(sandbox, job, this.jobs, this.options.onNotice);
      const reports = new Reports(job, this.jobs, sandbox, this.options.onNotice);
      return await visitOnTarget(sandbox, { ...job, reports }, { tool, signal: this.options.signal }, work);
    } finally {
      release();
    }
  }

  /** For a command that has an owner process. It is not stored, so that Cordon's home can be moved or copied. */
  logFolder(sandboxId: string, jobId: string): string {
    return join(stateDirOf(this.runtime.settings.home, sandboxId), jobId);
  }

  /** Puts the outcome on record, if it is known and nobody has yet. */
  async settle(job: DetachedCommand, ending: DetachedEnding | undefined, handle?: DetachedHandle): Promise<void> {
    if (!ending || job.ending) return;
    const { store, redact, settings } = this.runtime;
    const audit = openAuditLog(store, { ...settings.audit, redact, notice: this.options.onNotice });
    audit.finish(job.auditId, { ...ending, ...(handle?.reported?.() ?? NOTHING_REPORTED) });
    this.jobs.settle(job.id, ending);
    job.ending = ending;
    await audit.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.runtime.close();
  }
}
