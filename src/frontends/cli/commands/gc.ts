import { EXIT } from '../../../base/exit-codes.ts';
import { visible } from '../../../base/text/format.ts';
import { collectGarbage } from '../../../sessions/sessions.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { runtimeOptionsOf } from '../flags.ts';
import { printJson, write } from '../output.ts';

const define: DefineCommand = (command) =>
  command.action(async () => {
    const flags = command.optsWithGlobals<CommonFlags>();
    const { removed, complete } = await collectGarbage(runtimeOptionsOf(flags));
    const lines = removed.map(
      ({ id, backend }) => `${visible(`Removed ${id}${backend ? ` from ${backend}` : ''}.`)}\n`,
    );
    if (flags.json) await printJson({ removed: removed.map(({ id, backend }) => ({ id, backend })), complete });
    else await write(lines.join('') || 'Removed nothing.\n');
    if (!complete) process.exitCode = EXIT.failed;
  });

export default define;
