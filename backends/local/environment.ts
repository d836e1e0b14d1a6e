import { isCredentialName } from '../../src/base/secrets/names.ts';
import type { Environment } from '../../src/config/settings.ts';
import type { SandboxRequest } from '../contract.ts';

/** The host's environment, less whatever looks like a credential. */
export function commandEnvironment({ hostEnv, hostHome }: SandboxRequest): Environment {
  const kept = Object.entries(hostEnv).filter(([name, value]) => !isCredentialName(name, value));
  return { ...Object.fromEntries(kept), HOME: hostHome };
}
