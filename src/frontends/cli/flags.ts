import { InvalidArgumentError } from 'commander';
import type { LoadOptions } from '../../config/settings.ts';
import type { RuntimeOptions } from '../../runtime/index.ts';
import type { CommonFlags } from './command.ts';
import { notice, progress } from './output.ts';
import { askPerson, hasTerminal, promptForApproval } from './prompt.ts';

export function loadOptionsOf({ backend, workspace, config, profile }: CommonFlags): LoadOptions {
  return { backend, workspace, configFile: config, profile };
}

/** With notices on stderr, and prompts on the terminal if there is one. */
export function runtimeOptionsOf(flags: CommonFlags): RuntimeOptions {
  return {
    ...loadOptionsOf(flags),
    onNotice: notice,
    onProgress: progress,
    ...(hasTerminal() ? { onApproval: promptForApproval, onQuestion: askPerson } : {}),
  };
}

/** Fires on the first Ctrl-C, TERM or HUP, so that work can be wound up. A second Ctrl-C ends the process at once. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(name, () => (controller.signal.aborted && name === 'SIGINT' ? process.exit(130) : controller.abort()));
  }
  return controller.signal;
}

/** Parses a flag's value with a function that gives undefined for a bad one. */
export function flagValue<Value>(
  parse: (text: string) => Value | undefined,
  expected: string,
): (text: string) => Value {
  return (text) => {
    const value = parse(text);
    if (value === undefined) throw new InvalidArgumentError(`Expected ${expected}.`);
    return value;
  };
}
