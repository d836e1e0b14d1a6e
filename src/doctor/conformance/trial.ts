import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';
import { CordonError, type ErrorCode } from '../../base/errors.ts';
import { sha256 } from '../../base/sha256.ts';
import { quote } from '../../base/text/quote.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { ExecOptions, ExecResult } from '../../sandbox/types.ts';

export type Variation = { session?: string; env?: Record<string, string>; config?: Record<string, unknown> };

/** The backend under test. */
export type BackendUnderTest = {
  open(variation?: Variation): Promise<InternalSandbox>;
  /** Ends a named session for good. */
  stop(session: string): Promise<void>;
  /** The most that a bulk transfer moves, where another run has put the full sizes through the same transport. */
  maxBulkBytes?: number;
};

export type Check = { id: string; title: string; run(trial: Trial): Promise<void> };

export class Skip extends Error {}

export const MIB = 1024 * 1024;

/** Against a hang only. No check measures speed. */
const PATIENCE_MS = 60_000;

/** One check's sandbox and scratch folder, and what checks often do with them. */
export class Trial {
  readonly subject: BackendUnderTest;
  readonly sandbox: InternalSandbox;
  /** On the target. The check starts in it. */
  readonly dir: string;

  constructor(subject: BackendUnderTest, sandbox: InternalSandbox, dir: string) {
    this.subject = subject;
    this.sandbox = sandbox;
    this.dir = dir;
  }

  /** The size to use for a bulk transfer of so many bytes. */
  bulk(bytes: number): number {
    return Math.min(bytes, this.subject.maxBulkBytes ?? bytes);
  }

  exec(command: string | string[], options: ExecOptions = {}): Promise<ExecResult> {
    return this.sandbox.exec(command, { tool: 'conformance', timeoutMs: PATIENCE_MS, ...options });
  }

  /** The output of a command that must succeed. */
  async out(command: string | string[], options?: ExecOptions): Promise<string> {
    const { status, exitCode, stdout, stderr, notices } = await this.exec(command, options);
    const shown = String(command).slice(0, 200);
    assert.ok(
      status === 'exited' && exitCode === 0,
      `\`${shown}\`: ${status} with ${exitCode}. ${stderr} ${notices.join(' ')}`,
    );
    return stdout;
  }

  async expect(command: string | string[], expected: Partial<ExecResult>, options?: ExecOptions): Promise<ExecResult> {
    const result = await this.exec(command, options);
    const wanted = { status: 'exited', ...expected };
    const actual = Object.fromEntries(Object.entries(result).filter(([key]) => key in wanted));
    assert.deepEqual(
      actual,
      wanted,
      `\`${String(command).slice(0, 200)}\` gave ${JSON.stringify(result).slice(0, 800)}, not ${JSON.stringify(wanted).slice(0, 400)}`,
    );
    return result;
  }

  async succeeds(command: string): Promise<boolean> {
    return (await this.exec(command)).exitCode === 0;
  }

  async until(condition: string | (() => Promise<boolean> | boolean)): Promise<void> {
    const deadline = Date.now() + PATIENCE_MS;
    while (!(await (typeof condition === 'string' ? this.succeeds(condition) : condition()))) {
      assert.ok(Date.now() < deadline, `This never came true: ${condition}`);
      await delay(50);
    }
  }

  /** Whether the process whose id is in this file runs, as the target sees it. */
  async isAlive(pidFile: string): Promise<boolean> {
    const pid = (await this.out(['cat', `${this.dir}/${pidFile}`])).trim();
    assert.match(pid, /^\d+$/, `${pidFile} holds no process id`);
    return this.succeeds(`kill -0 ${pid} && ! grep -qs '^State:.Z' /proc/${pid}/status`);
  }

  /** Compares a file with bytes, by a checksum that the target takes. */
  async expectContent(file: string, bytes: Uint8Array): Promise<void> {
    const sum = await this.out(`{ sha256sum || shasum -a 256; } <${quote(file)}`);
    assert.equal(sum.slice(0, 64), sha256(bytes), `${file} has other content`);
  }

  /** Works on a second sandbox, which may not share files with the first. */
  async withAnother(variation: Variation, work: (other: Trial) => Promise<void>): Promise<void> {
    await using sandbox = await this.subject.open(variation);
    await work(new Trial(this.subject, sandbox, sandbox.cwd));
  }
}

export async function rejectsWith(promise: Promise<unknown>, code: ErrorCode, text = ''): Promise<void> {
  await assert.rejects(promise, (error) => {
    assert.ok(error instanceof CordonError, `Not a CordonError: ${error}`);
    assert.equal(error.code, code, `${error.code}, not ${code}: ${error.message}`);
    assert.ok(error.message.includes(text), `"${error.message}" does not name ${text}`);
    return true;
  });
}

/** Shell text that writes its process id to a file, and then sleeps. */
export const sleeper = (pidFile: string, before = ''): string => `sh -c '${before}echo $$ >${pidFile}; exec sleep 300'`;
