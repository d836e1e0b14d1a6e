import { BubblewrapUnavailable, type Finding, probeBubblewrap, type SandboxRequest } from '../kit.ts';
import { demandForConfinement, type Mode } from './mode.ts';

const CHECKS_ONLY = 'Commands are checked against the policy, but a script can do whatever you can';

export async function diagnose(mode: Mode, request: SandboxRequest): Promise<Finding[]> {
  const level = demandForConfinement(mode, request) ? 'error' : 'warning';
  if (mode === 'off') return [{ level, text: `${CHECKS_ONLY}: sandbox is off.`, fix: 'Set `sandbox: auto`.' }];
  const problem = await probeBubblewrap(request);
  if (problem instanceof BubblewrapUnavailable) {
    const text = level === 'error' ? 'Confinement is required, so nothing will run' : CHECKS_ONLY;
    return [{ level, text: `${text}: ${problem.why}.`, fix: problem.fix }];
  }
  if (problem) return [{ level: 'error', text: problem.message }];
  const confined =
    'bubblewrap confines commands: only the safe roots are writable, key stores and socket files are hidden, ' +
    'and processes and /tmp are private.';
  const wayOut = Array.isArray(request.network) ? ' but a proxy to the listed hosts' : '';
  const network: Finding =
    request.network === 'open'
      ? {
          level: 'warning',
          text: "The network is open, so commands can reach this machine's ports and abstract Unix sockets, such as X11's.",
          fix: 'Set `policy.network: none` where commands need no network.',
        }
      : { level: 'ok', text: `The sandbox has a network of its own, with no route out${wayOut}.` };
  return [{ level: 'ok', text: confined }, network];
}
