import { resolve } from 'node:path';
import type { Intent } from '../audit/types.ts';
import type { Environment } from '../base/environment.ts';
import { CordonError } from '../base/errors.ts';
import { holdsHome } from '../base/host/user-settings.ts';
import type { Settings } from '../config/settings.ts';
import type { BoundPolicy, Judgement, Policy, TargetPaths } from '../policy/types.ts';
import type { HostDeps } from './deps.ts';
import type { FileAccess, FileGate } from './file-gate.ts';
import { restrictionsOf } from './file-gate.ts';
import { describeVerdict } from './gate.ts';
import { factsOnHost } from './host-facts.ts';
import { intentOnHost, onRecord, recordBlocked, type SandboxIdentity } from './host-record.ts';

/** The user's side of a copy. */
export type HostWorkspace = {
  workspace: string;
  env: Environment;
  /** Cordon's home, which no sandbox can write. */
  home: string;
  isProtected(path: string): boolean;
};

async function policyOnHost(settings: Settings, policy: Policy): Promise<BoundPolicy> {
  const place: TargetPaths = {
    home: settings.hostHome,
    workspace: settings.workspace,
    temp: resolve(settings.env.TMPDIR || '/tmp'),
    ...(holdsHome(settings) ? { workspaceIsRoot: false } : {}),
  };
  return policy.at(place, await factsOnHost(settings, { paths: policy.anchors(place), tracked: [], programs: [] }));
}

export async function hostOf(settings: Settings, policy: Policy): Promise<HostWorkspace> {
  const bound = await policyOnHost(settings, policy);
  const { workspace, env, home } = settings;
  return { workspace, env, home, isProtected: (path) => bound.objection(path, 'read') !== undefined };
}

/** The gate for the host's side of a copy. A target's own policy knows nothing of the host's links, home or config. */
export async function openHostGate(deps: HostDeps, origin: SandboxIdentity): Promise<FileGate> {
  const { settings, policy, approver, audit } = deps;
  const bound = await policyOnHost(settings, policy);
  const { cwd, hostHome: home } = settings;

  async function judge({ reads = [], writes = [], deletes = [] }: FileAccess): Promise<Judgement> {
    const reading = bound.read({ kind: 'files', reads, writes, deletes }, { cwd, env: { HOME: home } });
    const facts = await factsOnHost(settings, reading.questions);
    return reading.decide(facts, { possibleHarms: ['workspace', 'machine', 'remote'], grants: approver.grants });
  }

  async function admit(access: FileAccess): Promise<Intent> {
    const judgement = await judge(access);
    const { verdict, writes, reads, hosts } = judgement;
    const particulars = { tool: access.tool, command: null, writes, reads, hosts, verdict };
    const intent = intentOnHost(deps, origin, { ...particulars, approvedBy: judgement.liftedBy });
    if (verdict.decision === 'allow') return intent;
    const query = {
      command: null,
      backend: origin.backend,
      cwd,
      judgement,
      unconfined: false,
      detail: `On this machine, for ${access.tool}.`,
    };
    const approval = verdict.decision === 'ask' ? await approver.approve(query) : undefined;
    if (approval?.approved) return { ...intent, approvedBy: approval.by };
    recordBlocked(audit, intent, approval ? 'approval' : 'policy');
    const why = describeVerdict(verdict);
    throw new CordonError('BLOCKED', approval ? `Not approved: ${why}\n${approval.why}` : `Blocked by policy: ${why}`);
  }

  return {
    isRestricted: restrictionsOf(bound),
    decide: async (access) => (await judge(access)).verdict.decision,
    runAuthorized: async (access, work) => onRecord(audit, await admit(access), work),
  };
}
