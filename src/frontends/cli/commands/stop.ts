import { stopSession } from '../../../sessions/sessions.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { runtimeOptionsOf } from '../flags.ts';
import { printJson, write } from '../output.ts';

const define: DefineCommand = (command) =>
  command
    .argument('<name>', 'a session, or one job in it')
    .option('--force', 'go ahead although the session is in use, or its backend is out of reach')
    .action(async (name: string) => {
      const flags = command.optsWithGlobals<CommonFlags & { force?: boolean }>();
      await stopSession(name, runtimeOptionsOf(flags), flags.force);
      await (flags.json ? printJson({ stopped: name }) : write(`Stopped ${name}.\n`));
    });

export default define;
