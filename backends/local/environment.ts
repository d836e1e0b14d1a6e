import { type Environment, isCredentialName, type SandboxRequest } from '../kit.ts';

/** The host's environment, less whatever looks like a credential. */
export function commandEnvironment({ hostEnv, hostHome }: SandboxRequest): Environment {
  const allowed = Object.entries(hostEnv).filter(([name, value]) => !isCredentialName(name, value));
  return { ...Object.fromEntries(allowed), HOME: hostHome };
}
