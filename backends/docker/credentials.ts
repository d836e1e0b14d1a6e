import { CordonError } from '../../src/base/errors.ts';
import type { SandboxRequest } from '../contract.ts';
import type { DaemonInfo } from './daemon.ts';
import { bind, type Mount, realPathIfPresent } from './mount.ts';

const KNOWN = ['ssh-agent', 'npm'];
const AGENT_SOCKET = '/run/cordon/ssh-agent.sock';
// A socket cannot cross into a Mac's virtual machine, so Docker Desktop relays the agent to this one.
const DESKTOP_AGENT = '/run/host-services/ssh-auth.sock';

export type AgentLoan = { mounts: Mount[]; env: Record<string, string>; groups: string[]; warning?: string };

export function refuseUnknownCredentials({ credentials }: SandboxRequest): void {
  const unknown = credentials.find((name) => !KNOWN.includes(name));
  if (unknown === undefined) return;
  throw new CordonError(
    'UNSUPPORTED',
    `The docker backend cannot lend "${unknown}" from \`terminal.credentials\`. It knows ${KNOWN.join(' and ')}.`,
  );
}

export function lendSshAgent(request: SandboxRequest, info: DaemonInfo): AgentLoan {
  const none = { mounts: [], env: {}, groups: [] };
  const lend = (socket: string, groups: string[]) => ({
    mounts: [bind(socket, AGENT_SOCKET, true)],
    env: { SSH_AUTH_SOCK: AGENT_SOCKET },
    groups,
  });
  if (!request.credentials.includes('ssh-agent')) return none;
  if (request.copyWorkspace)
    return { ...none, warning: 'The SSH agent is not lent to a sandbox that works on a copy.' };
  if (process.platform === 'darwin' && /Docker Desktop|OrbStack/.test(info.OperatingSystem))
    return lend(DESKTOP_AGENT, ['0']);
  const socket = request.hostEnv.SSH_AUTH_SOCK && realPathIfPresent(request.hostEnv.SSH_AUTH_SOCK);
  return socket
    ? lend(socket, [])
    : { ...none, warning: 'There is no SSH agent to lend: SSH_AUTH_SOCK leads to none.' };
}
