import { hostname } from 'node:os';
import type { AuditLog, Intent, Outcome } from '../audit/types.ts';
import type { HostDeps } from './deps.ts';
import type { SandboxInfo } from './types.ts';

export type SandboxIdentity = Pick<SandboxInfo, 'id' | 'session' | 'backend'>;
type Particulars = Pick<Intent, 'tool' | 'command' | 'writes' | 'reads' | 'hosts' | 'verdict' | 'approvedBy'>;

const EXITED: Outcome = { status: 'exited', exitCode: 0, blockedBy: null, stopped: [], warnings: [] };

/** The audit's entry for what Cordon itself does on the host, on behalf of a sandbox. */
export function intentOnHost(
  { settings, policy }: HostDeps,
  origin: SandboxIdentity,
  particulars: Particulars,
): Intent {
  const { workspace, cwd, hostHome: home } = settings;
  const { id: sandboxId, session, backend } = origin;
  return {
    ...{ policyHash: policy.hash, sandboxId, session, backend, target: hostname(), home, workspace, cwd },
    ...particulars,
    enforced: { filesystem: false, network: false, processes: false },
    traced: false,
  };
}

export function recordBlocked(audit: AuditLog, intent: Intent, blockedBy: 'policy' | 'approval'): void {
  audit.begin(intent, { ...EXITED, status: 'blocked', exitCode: 126, blockedBy });
}

/** The work does not start unless its entry has been written. */
export async function onRecord<Result>(
  audit: AuditLog,
  intent: Intent,
  work: () => Result | Promise<Result>,
): Promise<Result> {
  const auditId = audit.begin(intent);
  let exitCode = 1;
  try {
    const result = await work();
    exitCode = 0;
    return result;
  } finally {
    audit.finish(auditId, { ...EXITED, exitCode });
  }
}
