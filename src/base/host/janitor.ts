import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Environment } from '../environment.ts';
import { quote } from '../text/quote.ts';
import { killGroup, type ProcessChannel, startProcess } from './spawn.ts';

/** A script that removes a folder in which a sandbox may have made read-only folders, or may still be dying. */
export function removalScript(folder: string): string {
  const path = quote(folder);
  return `for _ in 1 2 3 4 5; do rm -rf ${path} && break; chmod -R u+rwx ${path}; rm -rf ${path} && break; sleep 1; done`;
}

/**
 * Removes `folder` when the returned function is called, or when this process ends in any way. SIGKILL runs no exit
 * handler, but it does close the pipe that the janitor waits on. It starts once the caller has to wait for something.
 */
export function startJanitor(folder: string, env: Environment): () => Promise<void> {
  const script = `trap '' HUP INT TERM PIPE; exec >/dev/null 2>&1; read -r _; ${removalScript(folder)}`;
  const starting = nextTurn().then(() => startProcess('/bin/sh', ['-c', script], { env }));
  // Whoever dismisses it hears of a failure. Until then it must not end the process.
  starting.catch(() => {});
  return async () => {
    const janitor = await starting;
    janitor.destroy();
    await janitor.closed;
  };
}

// The second pass is for a sandbox that outlived the first by a moment.
const DRAFTS_SCRIPT = `trap '' HUP INT TERM PIPE; exec >/dev/null 2>&1
while IFS= read -r _path; do set -- "$@" "$_path"; [ $# -le 64 ] || shift; done
rm -f -- "$@"; sleep 0.2; rm -f -- "$@"`;

/**
 * Removes the temporary files of writes that were under way if this process is killed. A sandbox with processes of
 * its own then ends all at once, and nothing in it lives to do that.
 */
export class DraftJanitor {
  #process: ProcessChannel | undefined;

  /** Call it before the file is made. */
  note(path: string): void {
    if (path.includes('\n')) return;
    this.#process ??= startProcess('/bin/sh', ['-c', DRAFTS_SCRIPT], { env: { PATH: '/usr/bin:/bin' } });
    this.#process.stdin.write(`${path}\n`);
  }

  async dismiss(): Promise<void> {
    if (this.#process) killGroup(this.#process);
    await this.#process?.closed;
  }
}
