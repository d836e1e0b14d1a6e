import { stopSession } from '../../../sessions/sessions.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { runtimeOptionsOf } from '../flags.ts';
import { printJson, write } from '../output.ts';

const define: DefineCommand = (command) =>
  command
    .argument('<name>', "a session's name, or a detached command's id")
    .option('--force', 'remove the session even if it is in use or its backend is unreachable')
    .action(async (name: string) => {
      const flags = command.optsWithGlobals<CommonFlags & { force?: boolean }>();
      await stopSession(name, runtimeOptionsOf(flags), flags.force);
      await (flags.json ? printJson({ stopped: name }) : write(`Stopped ${name}.\n`));
    });

export default define;
