import type { Outcome } from '../audit/types.ts';
import { CordonError, codeOf, messageOf } from '../base/errors.ts';
import type { Core } from './call-queue.ts';
import type { Authorization, GateRequest } from './gate.ts';
import { violationsOf } from './observe/violations.ts';

/** Work of Cordon's own on the target. `action` must declare all that it reads and writes for its caller. */
export type Operation = Pick<GateRequest, 'tool' | 'action' | 'signal' | 'detail' | 'unconfined'> &
  Partial<Pick<GateRequest, 'command' | 'state'>> & {
    /** Takes no place in the queue. */
    background?: boolean;
  };

function failureOf(error: unknown): Pick<Outcome, 'status' | 'exitCode'> {
  if (codeOf(error) === 'CANCELLED') return { status: 'cancelled', exitCode: 130 };
  return codeOf(error)?.startsWith('BACKEND_') ? { status: 'lost', exitCode: 125 } : { status: 'exited', exitCode: 1 };
}

/** Takes an operation through the gate, and records how it ended. A refusal rejects with `BLOCKED`. */
export function runAuthorized<Result>(
  core: Core,
  operation: Operation,
  work: (authorization: Authorization, signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const { state = core.state, command = null } = operation;
  return core.call(operation, async (signal) => {
    const authorization = await core.parts.gate.admit({ ...operation, command, state, signal });
    if ('blockedBy' in authorization)
      throw new CordonError(signal.aborted ? 'CANCELLED' : 'BLOCKED', authorization.why);
    let outcome: Outcome = { status: 'exited', exitCode: 0, blockedBy: null, stopped: [], warnings: [] };
    try {
      return await work(authorization, signal);
    } catch (error) {
      outcome = { ...outcome, ...failureOf(error) };
      if (codeOf(error) !== 'PERMISSION') throw error;
      const ending = { status: 'exited', code: 0, changes: undefined } as const;
      const { notices, ...found } = await violationsOf(core, authorization, {
        ending,
        state,
        output: messageOf(error),
      });
      outcome = { ...outcome, ...found };
      throw notices.length ? new CordonError('PERMISSION', [messageOf(error), ...notices].join('\n')) : error;
    } finally {
      await authorization.finish(outcome);
    }
  });
}
