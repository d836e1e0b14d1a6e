import type { Approver } from '../approval/types.ts';
import type { ApprovedBy, AuditLog, Intent, Outcome } from '../audit/types.ts';
import type { Action, Judgement, Verdict } from '../policy/types.ts';
import type { SessionState } from '../shell/state.ts';
import { asksForReadOnly } from './mounts.ts';
import type { Judged, PolicyShell } from './policy-shell.ts';

export type GateRequest = {
  tool: string;
  command: string | null;
  action: Action;
  state: SessionState;
  signal?: AbortSignal | undefined;
  /** A wish to leave the confinement. `granted` when it is the person's own. */
  unconfined?: { reason: string; granted?: boolean } | undefined;
  /** More for the person to read. Only worked out if somebody is asked. */
  detail?: (policyShell: PolicyShell, judged: Judged) => Promise<string | undefined>;
  traced?: boolean;
  /** Credentials that the caller gave to this call. Never what a command exported: it could hide any word that way. */
  secrets?: readonly string[];
};

export type Refusal = { auditId: number; verdict: Verdict; blockedBy: 'policy' | 'approval'; why: string };

/** An action that may run, and whose intent is on record. `finish` must follow, once. */
export type Authorization = Judged & {
  auditId: number;
  policyShell: PolicyShell;
  finish(outcome: Outcome): Promise<void>;
};

export type GateParts = {
  policyShell: PolicyShell;
  approver: Approver;
  audit: AuditLog;
  identity: Pick<Intent, 'policyHash' | 'sandboxId' | 'session' | 'backend' | 'target'>;
  /** Whether asks go unasked, and whether a person could be asked. */
  approvals: { off: boolean; hasPerson: boolean };
  /** Awaited before a command that needed approval, however it came by it. */
  beforeApproved?: ((command: string, writes: string[], signal: AbortSignal | undefined) => Promise<void>) | undefined;
  /** Absent where nothing may leave the confinement. */
  openOutside: (() => Promise<PolicyShell>) | undefined;
};

type Decided = { approvedBy: ApprovedBy } | { blockedBy: Refusal['blockedBy']; verdict: Verdict; why?: string };

export function describeVerdict(verdict: Verdict): string {
  return verdict.reasons
    .filter((reason) => reason.decision === verdict.decision)
    .slice(0, 5)
    .map(({ path, why, rule }) => `${path ? `${path}: ` : ''}${why} (rule ${rule})`)
    .join('\n');
}

function withDenial(verdict: Verdict, why: string): Verdict {
  const path = verdict.reasons.find((reason) => reason.decision === 'ask')?.path;
  const reason = { rule: 'confinement', decision: 'deny' as const, why, ...(path ? { path } : {}) };
  return { decision: 'deny', reasons: [reason, ...verdict.reasons] };
}

/** Policy, then approval, then the record. Every action on a backend has come through here. */
export class Gate {
  readonly #parts: GateParts;

  constructor(parts: GateParts) {
    this.#parts = parts;
  }

  async admit(call: GateRequest): Promise<Authorization | Refusal> {
    const { policyShell, openOutside } = this.#parts;
    const judged = await this.judge(call);
    if (!openOutside || !this.#shouldLeave(call, judged.judgement)) return this.#settle(call, policyShell, judged);

    const outside = await openOutside();
    try {
      const admitted = await this.#settle(call, outside, await this.judge(call, outside));
      if ('blockedBy' in admitted) await outside.shell.close();
      return admitted;
    } catch (error) {
      await outside.shell.close();
      throw error;
    }
  }

  judge(
    { action, state, signal }: Pick<GateRequest, 'action' | 'state' | 'signal'>,
    policyShell = this.#parts.policyShell,
  ): Promise<Judged> {
    return policyShell.judge(action, policyShell.shell.view(state), this.#parts.approver.grants, signal);
  }

  /** Records what was stopped while no call was under way, which a process left in the background must have tried. */
  recordUnattributed(state: SessionState, stopped: Outcome['stopped']): void {
    const intent = this.#intentAt(this.#parts.policyShell, { tool: 'background', command: null, state });
    this.#parts.audit.begin(intent, { status: 'blocked', exitCode: null, blockedBy: 'os', stopped, warnings: [] });
  }

  #intentAt(
    { place, enforced }: PolicyShell,
    { tool, command, state }: Pick<GateRequest, 'tool' | 'command' | 'state'>,
  ): Intent {
    return {
      ...this.#parts.identity,
      home: place.home,
      workspace: place.workspace,
      cwd: state.cwd,
      tool,
      command,
      writes: [],
      reads: [],
      hosts: [],
      verdict: { decision: 'allow', reasons: [] },
      approvedBy: null,
      enforced,
      traced: false,
    };
  }

  #shouldLeave(call: GateRequest, { verdict, needsOutside }: Judgement): boolean {
    const { policyShell, approvals } = this.#parts;
    if (verdict.decision === 'deny' || !policyShell.isConfinedToRoots) return false;
    return call.unconfined !== undefined || (needsOutside && approvals.hasPerson && !approvals.off);
  }

  async #settle(call: GateRequest, policyShell: PolicyShell, judged: Judged): Promise<Authorization | Refusal> {
    const { audit } = this.#parts;
    const decided = await this.#decide(call, policyShell, judged);
    const { verdict, writes, reads, hosts } = judged.judgement;
    const intent = {
      ...this.#intentAt(policyShell, call),
      secrets: call.secrets,
      writes,
      reads,
      hosts,
      verdict,
      traced: Boolean(call.traced) && !judged.judgement.usesSudo,
    };
    if ('blockedBy' in decided) {
      const { blockedBy, verdict: final } = decided;
      const [status, exitCode] = call.signal?.aborted ? (['cancelled', 130] as const) : (['blocked', 126] as const);
      const outcome: Outcome = { status, exitCode, blockedBy, stopped: [], warnings: [] };
      const auditId = audit.begin({ ...intent, verdict: final }, outcome);
      const heading = blockedBy === 'policy' ? 'Blocked by policy' : 'Not approved';
      const why = [`${heading}: ${describeVerdict(final) || 'leaving the sandbox'}`, decided.why]
        .filter(Boolean)
        .join('\n');
      return { auditId, verdict: final, blockedBy, why };
    }
    const { liftedBy, onlyReads } = judged.judgement;
    if (call.action.kind === 'command' && !onlyReads && (verdict.decision === 'ask' || liftedBy)) {
      await this.#parts.beforeApproved?.(call.action.script, writes, call.signal);
    }
    const auditId = audit.begin({ ...intent, approvedBy: decided.approvedBy });
    const finish = async (outcome: Outcome): Promise<void> => {
      if (policyShell !== this.#parts.policyShell) await policyShell.shell.close();
      audit.finish(auditId, outcome);
    };
    return { ...judged, auditId, policyShell, finish };
  }

  async #decide(call: GateRequest, policyShell: PolicyShell, judged: Judged): Promise<Decided> {
    const { approver, approvals, identity, openOutside } = this.#parts;
    const { judgement } = judged;
    const { verdict } = judgement;
    if (verdict.decision === 'deny') return { blockedBy: 'policy', verdict };

    // Nobody is asked about what the confinement would stop anyway.
    const doomed = judgement.needsOutside && verdict.decision === 'ask' && !approvals.off;
    if (policyShell.isConfinedToRoots && openOutside && doomed) {
      const why =
        'It would have to run outside the sandbox, which only a person can allow, and there is nobody to ask. ' +
        'Run it in a terminal, or add the folder to `policy.write.safe_roots`.';
      return { blockedBy: 'approval', verdict, why };
    }
    if (policyShell.isConfinedToRoots && doomed) {
      const why =
        'Only the safe roots are writable here, and nothing may leave the sandbox. `policy.write.safe_roots` adds folders.';
      return { blockedBy: 'policy', verdict: withDenial(verdict, why) };
    }
    if (doomed && policyShell.enforced.filesystem && (await asksForReadOnly(policyShell, judgement, call.signal))) {
      const why =
        'It is mounted read-only in this sandbox, so no approval could make the write work. Do it on the host.';
      return { blockedBy: 'policy', verdict: withDenial(verdict, why) };
    }
    if (call.unconfined && policyShell.enforced.filesystem) {
      return { blockedBy: 'policy', verdict: withDenial(verdict, 'Nothing may run outside this sandbox.') };
    }

    const leaving = policyShell !== this.#parts.policyShell;
    const granted = leaving && call.unconfined?.granted;
    const unconfined = leaving && !granted;
    if (verdict.decision === 'allow' && !leaving) return { approvedBy: judgement.liftedBy };
    // Whoever asks for the outside has answered the question of writing there, and no other.
    const answered = verdict.reasons.every(({ decision, rule }) => decision === 'allow' || rule === 'write-outside');
    if (granted && answered) return { approvedBy: 'user' };
    const details = [leaving && this.#whatLeaves(call), await call.detail?.(policyShell, judged)].filter(Boolean);
    const approval = await approver.approve({
      command: call.command,
      backend: identity.backend,
      cwd: call.state.cwd,
      judgement: { ...judgement, needsPerson: judgement.needsPerson || leaving },
      unconfined,
      ...(details.length ? { detail: details.join('\n') } : {}),
      signal: call.signal,
    });
    return approval.approved ? { approvedBy: approval.by } : { blockedBy: 'approval', verdict, why: approval.why };
  }

  /** Confined commands may have set variables such as PATH, and those would go along. */
  #whatLeaves({ unconfined, state }: GateRequest): string {
    const variables = [...state.variables]
      .filter(([name, value]) => value !== null && name !== 'OLDPWD')
      .map(([name, value]) => `With variable ${name}=${value}`);
    const reason = unconfined?.granted ? 'It will run outside the sandbox.' : `Reason given: ${unconfined?.reason}`;
    return [...(unconfined ? [reason] : []), ...variables].join('\n');
  }
}
