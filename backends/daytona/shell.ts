import { randomBytes } from 'node:crypto';
import type { Sandbox } from '@daytona/sdk';
import { ignoreStatus, isTransient, type LoggedProcess, type ServiceCall, type ServiceFailure } from '../kit.ts';
import { BAD_REQUEST, GONE, NOT_FOUND } from './api.ts';

/** Daytona's proxy answers 400 for a sandbox that is not running. */
export const ifStopped = ignoreStatus(BAD_REQUEST, NOT_FOUND, GONE);

/** The SDK passes on this many held-back characters as the socket closes, where nothing would catch a throw. */
const HELD_BACK = 2;

/** The target drops a repeated message. But one that timed out may still be on its way, and the two would mix. */
const safeToResend = (failure: ServiceFailure): boolean =>
  isTransient(failure) && failure.status !== 504 && !/timed out/.test(failure.said);

/** Starts `sh` in a session of its own. `onEnd` is given the removal of that session, with its log. */
export function startShell(
  { process: toolbox }: Sandbox,
  call: ServiceCall,
  onEnd: (removal: Promise<void>) => void,
): Promise<LoggedProcess> {
  return call('start a shell', async () => {
    // A new one for each try, since a command whose answer was lost would hold its session for ever.
    const session = `cordon-${randomBytes(8).toString('hex')}`;
    const end = (): void => onEnd(toolbox.deleteSession(session).catch(() => {}));
    try {
      await toolbox.createSession(session);
      const { cmdId } = await toolbox.executeSessionCommand(session, {
        command: 'sh',
        runAsync: true,
        suppressInputEcho: true,
      });
      return {
        end,
        write: (text, signal) =>
          call('pass input on', () => toolbox.sendSessionCommandInput(session, cmdId, text), {
            signal,
            repeatIf: safeToResend,
          }),
        async read(onText) {
          const onStdout = (text: string): void => {
            // The SDK has no other way to hang up.
            if (!onText(text) && text.length > HELD_BACK) throw new Error('hung up');
          };
          await toolbox.getSessionCommandLogs(session, cmdId, onStdout, () => {});
        },
        async fate(signal) {
          const get = () => toolbox.getSessionCommand(session, cmdId);
          const now = await call('find the shell', get, { signal }).catch(ifStopped);
          if (!now) return 'Daytona has stopped the sandbox';
          return typeof now.exitCode === 'number' ? 'the shell in the sandbox ended' : undefined;
        },
      };
    } catch (error) {
      end();
      throw error;
    }
  });
}
