import { CordonError } from '../../../src/base/errors.ts';
import type { SandboxRequest } from '../../contract.ts';

/** `fix` is a sentence that names the variables to set. */
export function missingCredentials(backend: string, fix: string): CordonError {
  return new CordonError('CONFIG', `The ${backend} backend has no credentials. ${fix}`);
}

export function refusedCredentials(provider: string, said: string, fix: string): CordonError {
  return new CordonError('BACKEND_UNREACHABLE', `${provider} refused the credentials: ${said}. ${fix}`);
}

/** `what` continues "The sandbox …". */
export function sandboxGone({ session }: Pick<SandboxRequest, 'session'>, what: string): CordonError {
  const [subject, fix] =
    session === null
      ? ['The sandbox', 'Start again to get a new one.']
      : [`The sandbox of session ${session}`, `Run \`cordon stop ${session}\`, and the next use starts a new one.`];
  return new CordonError('BACKEND_FAILED', `${subject} ${what}, and its files are gone. ${fix}`);
}
