import { EXIT } from '../../../base/exit-codes.ts';
import { waitForJob } from '../../../sessions/detached/follow.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { describeEnding, detachedJson } from '../exec/status.ts';
import { interruptSignal, runtimeOptionsOf, timeLimit } from '../flags.ts';
import { notice, printJson } from '../output.ts';

const define: DefineCommand = (command) =>
  command
    .argument('<name>', "a detached command's id, or a session's name for its newest one")
    .option('--timeout <time>', 'give up after this long, and leave the command running', timeLimit)
    .action(async (name: string) => {
      const flags = command.optsWithGlobals<CommonFlags & { timeout?: number }>();
      const job = await waitForJob(name, { ...runtimeOptionsOf(flags), signal: interruptSignal() }, flags.timeout);
      process.exitCode = job.ending?.exitCode ?? EXIT.timedOut;
      if (flags.json) await printJson(detachedJson(job));
      else if (job.ending?.status === 'lost') notice(`${job.id} was lost: its sandbox or machine went down under it.`);
      else if (job.ending?.status !== 'exited') notice(`${job.id}: ${describeEnding(job.ending)}.`);
    });

export default define;
