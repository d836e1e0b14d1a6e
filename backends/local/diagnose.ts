import {
  CordonError,
  explainFailure,
  type Finding,
  hostMachine,
  initCommand,
  mountArguments,
  namespaceArguments,
  SandboxInit,
  type SandboxRequest,
  startProcess,
  Unavailable,
} from '../kit.ts';
import { findBubblewrap } from './confinement-host.ts';
import { demandForConfinement, type Mode } from './mode.ts';

/** Why bubblewrap does not work here, found with the real namespaces and nothing written. */
export async function probe(request: SandboxRequest): Promise<CordonError | undefined> {
  try {
    const mounts = mountArguments([], { overlay: false, perms: false });
    const args = [...namespaceArguments(request.network), ...mounts, ...initCommand('/', false)];
    const started = startProcess(findBubblewrap(request), args, { env: { PATH: request.hostEnv.PATH } });
    const init = new SandboxInit(
      { process: started, kill: () => started.child.kill('SIGKILL') },
      async () => 'busy',
      '/',
    );
    const failure = await init.started();
    await init.stop();
    return failure && (await explainFailure(failure, hostMachine(request.hostEnv, request.workspace)));
  } catch (error) {
    if (error instanceof CordonError) return error;
    throw error;
  }
}

const CHECKS_ONLY = 'Commands are checked against the policy, but a script can do whatever you can';

export async function diagnose(mode: Mode, request: SandboxRequest): Promise<Finding[]> {
  const level = demandForConfinement(mode, request) ? 'error' : 'warning';
  if (mode === 'off') return [{ level, text: `${CHECKS_ONLY}: sandbox is off.`, fix: 'Set `sandbox: auto`.' }];
  const problem = await probe(request);
  if (problem instanceof Unavailable) {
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
