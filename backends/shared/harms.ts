import type { Harm, Network } from '../../src/policy/types.ts';

/** What a sandbox can still harm once the machine is out of its reach. A copy counts: its changes come back. */
export const confinedHarms = (network: Network): Harm[] =>
  network === 'none' ? ['workspace'] : ['workspace', 'remote'];
