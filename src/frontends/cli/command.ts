import type { Command } from 'commander';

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

export const EXIT = { timedOut: 124, failed: 125, blocked: 126, interrupted: 130 } as const;
