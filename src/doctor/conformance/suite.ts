import { CordonError, messageOf } from '../../base/errors.ts';
import { quote } from '../../base/text/quote.ts';
import { BACKGROUND_CHECKS } from './checks/background.ts';
import { EXEC_CHECKS } from './checks/exec.ts';
import { FILE_CHECKS } from './checks/files.ts';
import { ISOLATION_CHECKS } from './checks/isolation.ts';
import { LIFECYCLE_CHECKS } from './checks/lifecycle.ts';
import { OUTPUT_CHECKS } from './checks/output.ts';
import { PROCESS_CHECKS } from './checks/processes.ts';
import { STATE_CHECKS } from './checks/state.ts';
import { TIMEOUT_CHECKS } from './checks/timeouts.ts';
import { TRANSFER_CHECKS } from './checks/transfer.ts';
import { WAY_CHECKS } from './checks/ways.ts';
import { type BackendUnderTest, type Check, Skip, Trial } from './trial.ts';

export type CheckResult = { id: string; title: string; result: 'passed' | 'failed' | 'skipped'; detail?: string };
export type ConformanceReport = { passed: number; failed: number; skipped: number; checks: CheckResult[] };

/** The checks that are safe on a real server: they change no file outside their scratch folder. */
export const CHECKS: readonly Check[] = [
  ...EXEC_CHECKS,
  ...STATE_CHECKS,
  ...TIMEOUT_CHECKS,
  ...OUTPUT_CHECKS,
  ...FILE_CHECKS,
  ...TRANSFER_CHECKS,
  ...BACKGROUND_CHECKS,
  ...PROCESS_CHECKS,
  ...LIFECYCLE_CHECKS,
  ...ISOLATION_CHECKS,
  ...WAY_CHECKS,
];

/** Runs checks one after another on one sandbox, and takes a new one after a failure. */
export class Suite {
  readonly #subject: BackendUnderTest;
  #scratch: Trial | undefined;

  constructor(subject: BackendUnderTest) {
    this.#subject = subject;
  }

  /** Rejects only if the backend cannot be opened. */
  async run({ id, title, run }: Check): Promise<CheckResult> {
    this.#scratch ??= await this.#open();
    const { sandbox, dir: root } = this.#scratch;
    const trial = new Trial(this.#subject, sandbox, `${root}/${id}`);
    try {
      await trial.out(`mkdir ${quote(trial.dir)} && cd ${quote(trial.dir)}`);
      await run(trial);
      return { id, title, result: 'passed' };
    } catch (error) {
      if (error instanceof Skip) return { id, title, result: 'skipped', detail: error.message };
      await this.close().catch(() => {});
      return { id, title, result: 'failed', detail: messageOf(error) };
    }
  }

  async close(): Promise<void> {
    const scratch = this.#scratch;
    this.#scratch = undefined;
    if (!scratch) return;
    await using _sandbox = scratch.sandbox;
    await scratch.exec(['rm', '-rf', scratch.dir], { cwd: '/', env: { PATH: '/usr/bin:/bin' } });
  }

  async #open(): Promise<Trial> {
    const sandbox = await this.#subject.open();
    const template = quote(`${sandbox.info.temp}/cordon-conformance.XXXXXX`);
    const made = await sandbox.exec(`dir=$(mktemp -d ${template}) && cd -P "$dir"`, { tool: 'conformance' });
    if (made.exitCode === 0 && /\/cordon-conformance\.\w+$/.test(made.cwd))
      return new Trial(this.#subject, sandbox, made.cwd);
    await sandbox.close();
    throw new CordonError(
      'BACKEND_FAILED',
      `Cannot make a scratch folder on the target. ${made.stderr}${made.notices.join(' ')}`,
    );
  }
}

export function reportOf(checks: CheckResult[]): ConformanceReport {
  const count = (result: CheckResult['result']): number => checks.filter((check) => check.result === result).length;
  return { passed: count('passed'), failed: count('failed'), skipped: count('skipped'), checks };
}
