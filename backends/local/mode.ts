import type { SandboxRequest, Target } from '../kit.ts';

export const MODES = ['auto', 'required', 'off'] as const;
export type Mode = (typeof MODES)[number];

export const UNCONFINED: Pick<Target, 'enforced' | 'possibleHarms'> = {
  enforced: { filesystem: false, network: false, processes: false },
  possibleHarms: ['workspace', 'machine', 'remote'],
};

/** The setting that rules out running unconfined, if one does. */
export function demandForConfinement(mode: Mode, request: SandboxRequest): string | undefined {
  if (mode === 'required') return '`sandbox: required`';
  if (request.network !== 'open') return 'policy.network';
  if (request.requireSandbox) return 'the policy';
  return request.copyWorkspace ? 'working on a copy of the workspace' : undefined;
}
