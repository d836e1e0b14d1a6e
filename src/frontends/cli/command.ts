import type { Command } from 'commander';
import { CordonError } from '../../base/errors.ts';

/** The flags that every command takes. */
export type CommonFlags = {
  backend?: string;
  workspace?: string;
  config?: string;
  profile?: string;
  yes?: boolean;
  json?: boolean;
};

/**
 * Each file in `commands/` exports one as its default, and is loaded only when its command is typed. It adds
 * arguments, flags and an action, which sets `process.exitCode` or throws. `optsWithGlobals()` has the common flags.
 */
export type DefineCommand = (command: Command) => void;

export const howToQuote = (name: string): string =>
  `Give one quoted script, as in \`cordon ${name} 'ls -l | wc -l'\`, or a program and its arguments after \`--\`.`;

/** For a command that takes a script. The flag in `cordon check shutdown -h now` must not end in help and exit 0. */
export function refuseStrayFlags(command: Command): void {
  const hint = howToQuote(command.name());
  command.showHelpAfterError(hint).on('beforeHelp', () => {
    if (command.args[0]?.startsWith('-') === false) throw new CordonError('INVALID_ARGUMENT', hint);
  });
}
