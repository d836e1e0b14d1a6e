import type { Command } from 'commander';
import { CordonError } from '../../base/errors.ts';
import { suggest } from '../../config/nearest.ts';
import { openRuntime, type Runtime } from '../../runtime/index.ts';
import type { CommonFlags } from './command.ts';
import { loadOptionsOf } from './flags.ts';
import { notice, printJson, write } from './output.ts';

/** What a command found or did: `items` for `--json`, one a line, and `text` otherwise. */
export type Listing = { items: readonly unknown[]; text: string };

/** An action for a command that needs the profile and no sandbox. */
export function withRuntime<Flags>(
  work: (runtime: Runtime, args: string[], flags: Flags) => Listing | Promise<Listing>,
): (this: Command) => Promise<void> {
  return async function () {
    const flags = this.optsWithGlobals<CommonFlags & Flags>();
    const runtime = await openRuntime({ ...loadOptionsOf(flags), onNotice: notice });
    try {
      const { items, text } = await work(runtime, this.args, flags);
      if (flags.json) for (const item of items) await printJson(item);
      else await write(text);
    } finally {
      await runtime.close();
    }
  };
}

/** Adds the subcommand `list`, which also runs when none is named. A misspelt name is not taken for its argument. */
export function listByDefault(parent: Command): Command {
  parent.hook('preSubcommand', () => {
    const [word = '-'] = parent.args;
    const names = parent.commands.map((each) => each.name());
    if (word.startsWith('-') || [...names, 'help'].includes(word)) return;
    throw new CordonError(
      'INVALID_ARGUMENT',
      `There is no command "${parent.name()} ${word}". ${suggest(word, names)}`,
    );
  });
  return parent.command('list', { isDefault: true });
}
