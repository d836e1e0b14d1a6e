import type { Command } from 'commander';
import { CordonError } from '../../base/errors.ts';
import { suggest } from '../../config/nearest.ts';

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
