import { stripVTControlCharacters } from 'node:util';
import type { ServerContext } from '@modelcontextprotocol/server';
import { visibleLines } from '../../base/text/format.ts';

const INTERVAL_MS = 250;
/** Many clients give up on a request after a minute without progress. */
const HEARTBEAT_MS = 10_000;
const MAX_MESSAGE_CHARS = 2000;

export type Progress = { add(output: string): void; stop(): void };

/** Sends the newest output a few times a second, if the request asked for progress. */
export function reportProgress({ mcpReq }: ServerContext): Progress {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return { add() {}, stop() {} };
  let unsent = '';
  let progress = 0;
  let lastSent = performance.now();
  const timer = setInterval(() => {
    if (!unsent && performance.now() - lastSent < HEARTBEAT_MS) return;
    const text = stripVTControlCharacters(unsent).replace(/\r\n?/g, '\n');
    const params = { progressToken, progress: ++progress, ...(text && { message: visibleLines(text).toWellFormed() }) };
    [unsent, lastSent] = ['', performance.now()];
    // It fails only when the client has gone, which ends the call too.
    mcpReq.notify({ method: 'notifications/progress', params }).catch(() => {});
  }, INTERVAL_MS);
  return {
    add(output) {
      unsent = (unsent + output).slice(-MAX_MESSAGE_CHARS);
    },
    stop: () => clearInterval(timer),
  };
}
