// Decides whether a program that a command starts may run, and asks for approval where the policy wants it.
//
// One program can come up several times: a search of PATH tries the next folder after a refusal, a shim starts the
// real program with the same words, and a signal restarts the call on older kernels. These share one answer.
import { posix } from 'node:path';
import type { Stopped } from '../../audit/types.ts';
import { messageOf } from '../../base/errors.ts';
import { redactArguments } from '../../base/secrets/arguments.ts';
import { createRedactor } from '../../base/secrets/redact.ts';
import { steadyMs } from '../../base/waiting.ts';
import { quoteWords } from '../../policy/rules/command-pattern.ts';
import type { Child, Judgement } from '../../policy/types.ts';
import type { Gate, GateRequest } from '../gate.ts';

export type StoppedChild = Stopped & { notice: string };

const APPROVAL_LASTS_MS = 5000;
const MAX_ANSWERS = 256;
const MAX_SUBJECT = 1000;
const MAX_NOTICE = 200;

/** Arguments are left out whole, since half of a secret could not be masked. */
function commandLineOf({ program, argv, whole }: Child, limit = Number.POSITIVE_INFINITY): string {
  let length = 0;
  const shown = argv.filter((word, index) => {
    length += word.length + 1;
    return index === 0 || length <= limit;
  });
  return `${quoteWords(shown.length ? shown : [program])}${whole && shown.length === argv.length ? '' : ' …'}`;
}

export class ChildGate {
  readonly #gate: Gate;
  readonly #call: GateRequest;
  readonly #typed: Judgement;
  readonly #answers = new Map<string, Promise<string | undefined>>();
  readonly #closing = new AbortController();
  #waiting = 0;
  #waitingSince = 0;
  #waitedMs = 0;

  /** `call` and `typed` are those of the command itself. */
  constructor(gate: Gate, call: GateRequest, typed: Judgement) {
    this.#gate = gate;
    this.#call = call;
    this.#typed = typed;
  }

  /** How long the command has waited for approvals. */
  get waitedMs(): number {
    return this.#waitedMs + (this.#waiting ? steadyMs() - this.#waitingSince : 0);
  }

  /** Withdraws the open questions, since no process is left to hear the answers. */
  close(): void {
    this.#closing.abort();
  }

  /** Undefined when it may run. */
  async refusalOf(child: Child): Promise<StoppedChild | undefined> {
    const judgement = this.#gate.judgeChild(child, this.#typed.asked());
    const { decision, reasons } = judgement.verdict;
    if (decision === 'allow') return undefined;
    const fix =
      decision === 'ask'
        ? await this.#askOnce(child, judgement)
        : (judgement.explain().find((it) => it.decision === 'deny')?.change ?? '');
    if (fix === undefined) return undefined;
    const { rule = '', why = '' } = reasons[0] ?? {};
    const redact = createRedactor(this.#call.secrets ?? []);
    const masked = { ...child, argv: redactArguments(child.argv, redact) };
    const notice = `The sandbox stopped \`${commandLineOf(masked, MAX_NOTICE)}\`: ${why} (rule ${rule}) ${fix}`;
    return {
      access: 'exec',
      subject: redact(commandLineOf(masked, MAX_SUBJECT)),
      rule,
      why,
      inferred: false,
      byWatcher: true,
      notice: redact(notice),
    };
  }

  /** Why it was not approved, if it was not. */
  async #askOnce(child: Child, judgement: Judgement): Promise<string | undefined> {
    const [name = '', ...args] = child.argv;
    const key = JSON.stringify([child.cwd, posix.basename(name), args, judgement.verdict.reasons[0]?.rule]);
    let answer = this.#answers.get(key);
    if (answer) return answer;
    if (this.#answers.size >= MAX_ANSWERS) return 'The command has asked too often.';
    answer = this.#ask(child, judgement);
    this.#answers.set(key, answer);
    const refusal = await answer;
    if (refusal === undefined) setTimeout(() => this.#answers.delete(key), APPROVAL_LASTS_MS).unref();
    return refusal;
  }

  async #ask(child: Child, judgement: Judgement): Promise<string | undefined> {
    const { command, state, signal, secrets } = this.#call;
    if (this.#waiting++ === 0) this.#waitingSince = steadyMs();
    try {
      const call = {
        tool: 'child',
        command: commandLineOf(child),
        state: { ...state, cwd: child.cwd },
        signal: AbortSignal.any([this.#closing.signal, ...(signal ? [signal] : [])]),
        detail: () => `Started by: ${command}`,
        secrets,
      };
      return await this.#gate.approveChild(call, judgement);
    } catch (error) {
      return `The approval could not be recorded. ${messageOf(error)}`;
    } finally {
      if (--this.#waiting === 0) this.#waitedMs += steadyMs() - this.#waitingSince;
    }
  }
}
