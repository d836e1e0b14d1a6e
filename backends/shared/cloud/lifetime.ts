import type { SandboxRequest } from '../../contract.ts';

export const DAY_MS = 86_400_000;
/** Well within the shortest life that any plan allows. */
const LONGEST_LINGER_MS = 30 * 60_000;

type Request = Pick<SandboxRequest, 'session' | 'idleSeconds'>;

/** How long a sandbox runs on once no Cordon keeps it awake. */
export function lingerMs({ session, idleSeconds }: Request, leaseMs: number): number {
  return Math.min(Math.max(3 * leaseMs, session === null ? 0 : idleSeconds * 1000), LONGEST_LINGER_MS);
}

/** How long the provider keeps a sleeping sandbox's files. One with no name can be woken only by this process. */
export const keepMs = ({ session }: Request, keep: number): number => (session === null ? DAY_MS : keep);

/** Calls `renew` well before each linger has passed, until `signal`. One that fails is left to the next. */
export function keepAwake(linger: number, signal: AbortSignal, renew: () => Promise<unknown>): void {
  let renewing = false;
  const timer = setInterval(async () => {
    if (renewing) return;
    renewing = true;
    await renew().catch(() => {});
    renewing = false;
  }, linger / 3).unref();
  signal.addEventListener('abort', () => clearInterval(timer));
}
