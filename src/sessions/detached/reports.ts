// Brings what the watcher has reported on the target into the audit. Any number of processes may look at one command,
// at any time. Each reads the reports from their start, and the store says which findings are on record already.
import { sha256 } from '../../base/sha256.ts';
import type { Judgement } from '../../policy/types.ts';
import type { Findings } from '../../sandbox/observe/observation.ts';
import { eventsIn } from '../../sandbox/observe/unattended.ts';
import type { InternalSandbox } from '../../sandbox/sandbox.ts';
import { type DetachedCommand, type DetachedCommands, NOTHING_REPORTED, type Reported } from './records.ts';

/** More than the watcher's own bounds let an ordinary command make. */
export const MAX_REPORT_BYTES = 32 * 1024 * 1024;
/** runner.sh starts the command by way of two shells. */
const OWN_PROGRAMS = 2;

type Finding = Findings['stopped'][number] | Findings['warnings'][number];

const keyOf = (finding: Finding): string =>
  sha256(Buffer.from('subject' in finding ? `${finding.access} ${finding.subject}` : `${finding.path} ${finding.why}`));

export class Reports {
  readonly #job: DetachedCommand;
  readonly #jobs: DetachedCommands;
  readonly #sandbox: InternalSandbox;
  readonly #onNotice: ((text: string) => void) | undefined;
  #text = '';
  #typed: Judgement | undefined;
  #found: Findings | undefined;

  constructor(
    job: DetachedCommand,
    jobs: DetachedCommands,
    sandbox: InternalSandbox,
    onNotice?: (text: string) => void,
  ) {
    this.#onNotice = onNotice;
    this.#job = job;
    this.#jobs = jobs;
    this.#sandbox = sandbox;
  }

  /** How many bytes have been read. */
  get size(): number {
    return this.#text.length;
  }

  /** While the command runs, what was stopped gets an entry of its own. */
  async add(bytes: Buffer, { isRunning }: { isRunning: boolean }): Promise<void> {
    if (!bytes.length) return;
    const { watcher, state } = this.#sandbox;
    const { id, command, auditId } = this.#job;
    // What the command's own text asks for was approved when it started.
    this.#typed ??= await this.#sandbox.judge({ kind: 'command', script: command });
    this.#text += bytes.toString('latin1');
    const events = eventsIn(this.#text).slice(OWN_PROGRAMS);
    if (this.size >= MAX_REPORT_BYTES) events.push({ kind: 'truncated' });
    this.#found = watcher?.replay(events, this.#typed, { tool: 'exec', command, state });
    if (!this.#found) return;
    this.#say(this.#found);
    if (!isRunning) return;
    const { stopped, warnings } = this.#found;
    const claimed = this.#jobs.claim(id, [...stopped, ...warnings].map(keyOf));
    if (!claimed.size) return;
    const isMine = (finding: Finding): boolean => claimed.has(keyOf(finding));
    try {
      const news = { stopped: stopped.filter(isMine), warnings: warnings.filter(isMine) };
      watcher?.recordLater({ command, state, auditId, secrets: [] }, news);
    } catch (error) {
      this.#jobs.release(id, claimed);
      throw error;
    }
  }

  /** Each notice is given once, by whoever first sees it. */
  #say({ warnings, notices }: Findings): void {
    if (!this.#onNotice) return;
    const texts = [...warnings.map(({ path, why }) => `Warning: ${path}: ${why}`), ...notices];
    const byKey = new Map(texts.map((text) => [sha256(Buffer.from(`said ${text}`)), text]));
    const claimed = this.#jobs.claim(this.#job.id, [...byKey.keys()]);
    for (const [key, text] of byKey) if (claimed.has(key)) this.#onNotice(text);
  }

  /** For the command's outcome: all that it did, and what was stopped that is not on record yet. */
  rest(): Reported {
    if (!this.size) return NOTHING_REPORTED;
    if (!this.#found) {
      const why = 'What the watcher saw was not read, because watching has since been turned off.';
      return { ...NOTHING_REPORTED, warnings: [{ path: this.#job.id, why }] };
    }
    const claimed = this.#jobs.claimed(this.#job.id);
    const isNew = (finding: Finding): boolean => !claimed.has(keyOf(finding));
    const stopped = this.#found.stopped.filter(isNew);
    const { warnings, observed } = this.#found;
    return { blockedBy: stopped.length ? 'os' : null, stopped, warnings: warnings.filter(isNew), observed };
  }
}
