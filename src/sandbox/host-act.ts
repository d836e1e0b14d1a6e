import { CordonError } from '../base/errors.ts';
import type { Verdict } from '../policy/types.ts';
import { depsOf } from './deps.ts';
import { intentOnHost, onRecord, recordBlocked } from './host-record.ts';
import type { Sandbox } from './types.ts';

/** Something that a tool does with Cordon's own state, which no command or path on the backend stands for. */
type HostAct = {
  /** One line, such as `create skill deploy`. The audit keeps it for ever, as the entry's `command`. */
  summary: string;
  /** Paths on the host. */
  writes?: string[];
  /** When given, a person must approve it. `detail` is all that they need to decide, and is not recorded. */
  ask?: { rule: string; why: string; detail: string };
};

/** Asks if need be, records the act, then does `work` and records how it ended. A refusal rejects with `BLOCKED`. */
export type ActOnHost = <Result>(
  context: { sandbox: Sandbox; call: { tool: string; signal?: AbortSignal | undefined } },
  act: HostAct,
  work: () => Result | Promise<Result>,
) => Promise<Result>;

/** It uses the approver and the audit of the tool's sandbox, so its prompts queue with those of commands. */
export const actOnHost: ActOnHost = async ({ sandbox, call }, { summary, writes = [], ask }, work) => {
  const deps = depsOf(sandbox);
  if (!deps) throw new CordonError('UNSUPPORTED', `${call.tool} needs a sandbox that openSandbox has opened.`);
  const { settings, approver, audit } = deps;
  const verdict: Verdict = ask
    ? { decision: 'ask', reasons: [{ rule: ask.rule, decision: 'ask', why: ask.why }] }
    : { decision: 'allow', reasons: [] };
  const particulars = { tool: call.tool, command: summary, writes, reads: [], hosts: [], verdict, approvedBy: null };
  const intent = intentOnHost(deps, sandbox.info, particulars);

  if (ask) {
    const detail = `${summary}\n${ask.detail}`;
    const approval = await approver.confirm({
      backend: sandbox.info.backend,
      cwd: settings.cwd,
      verdict,
      detail,
      signal: call.signal,
    });
    if (!approval.approved) {
      recordBlocked(audit, intent, 'approval');
      throw new CordonError('BLOCKED', `Not approved: ${ask.why} (rule ${ask.rule})\n${approval.why}`);
    }
    intent.approvedBy = approval.by;
  }
  return onRecord(audit, intent, work);
};
