import type { RuntimeOptions } from '../../../runtime/index.ts';
import type { ExecResult } from '../../../sandbox/types.ts';
import { type Detached, type DetachRequest, detach, needsOwnerProcess } from '../../../sessions/detached/detach.ts';
import { notice, printJson, write } from '../output.ts';
import { isOwnerProcess, runAsOwnerProcess, startOwnerProcess } from './owner-process.ts';

/** `cordon exec --detach`. Prints the command's id, or resolves to the result of a command that did not start. */
export async function execDetached(
  options: RuntimeOptions,
  request: DetachRequest,
  json: boolean | undefined,
): Promise<ExecResult | undefined> {
  if (isOwnerProcess()) return runAsOwnerProcess(options, request).then(() => undefined);
  const announce = (started: Detached): Promise<void> => {
    if (json) return printJson(started);
    if (process.stderr.isTTY)
      notice(`\`cordon logs -f ${started.job}\` follows it, and \`cordon wait ${started.job}\` gives its exit code.`);
    return write(`${started.job}\n`);
  };
  if (!(await needsOwnerProcess(options))) {
    const refused = await detach({ ...options, asOwnerProcess: false }, request, announce);
    if (refused?.stderr) notice(`The command did not start. ${refused.stderr.trim()}`);
    return refused;
  }
  const launched = await startOwnerProcess(options);
  return 'refused' in launched ? launched.refused : announce(launched.started).then(() => undefined);
}
