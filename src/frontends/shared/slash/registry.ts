// Slash commands, such as /undo and /model, work the same in the terminal chat and the gateway. The registry tells a
// command from an ordinary message, and runs it. The commands are in commands.ts.

import { CordonError } from '../../../base/errors.ts';
import { table } from '../../../base/text/format.ts';
import { nearest } from '../../../config/nearest.ts';
import {
  auditCommand,
  backendCommand,
  compressCommand,
  diffCommand,
  modelCommand,
  newCommand,
  skillPrompt,
  skillsCommand,
  toolsCommand,
  undoCommand,
  usageCommand,
} from './commands.ts';
import type { SlashCommand, SlashContext, SlashReply } from './types.ts';

/** In the order of /help. */
const BUILT_IN: readonly SlashCommand[] = [
  modelCommand,
  backendCommand,
  toolsCommand,
  skillsCommand,
  usageCommand,
  compressCommand,
  diffCommand,
  undoCommand,
  auditCommand,
  newCommand,
];

/** A second slash or a dot makes it a path, as in "/etc/hosts is wrong". */
const COMMAND = /^\/([a-z][\w-]*)(?:\s+(.*))?$/is;

export type SlashRegistry = {
  readonly list: readonly SlashCommand[];
  /** Takes any message. One that is no command comes back as the `prompt`. */
  run(message: string, context: SlashContext): Promise<SlashReply>;
};

/** `extra` are a front end's own commands. */
export function createSlashRegistry(extra: readonly SlashCommand[] = []): SlashRegistry {
  const help: SlashCommand = {
    name: 'help',
    summary: 'list these commands',
    run: () => ({ text: table(list.map((command) => [synopsisOf(command), command.summary])), layout: 'columns' }),
  };
  const list: readonly SlashCommand[] = [help, ...BUILT_IN, ...extra];
  const names = list.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new CordonError('INVALID_ARGUMENT', `Two commands are named /${repeated}. Rename one.`);

  async function run(message: string, context: SlashContext): Promise<SlashReply> {
    const [, typed, args = ''] = COMMAND.exec(message.trim()) ?? [];
    if (typed === undefined) return { prompt: message };
    const command = list.find(({ name }) => name === typed.toLowerCase());
    if (!command) {
      const skill = skillPrompt(context.conversation, typed.toLowerCase(), args);
      if (skill) return skill;
      const meant = nearest(typed.toLowerCase(), names);
      const hint = meant
        ? `Did you mean /${meant}?`
        : '/help lists them. To say it to the agent, put a word before it.';
      throw new CordonError('NOT_FOUND', `There is no command /${typed}. ${hint}`);
    }
    if (args && !command.usage) throw new CordonError('INVALID_ARGUMENT', `/${command.name} takes no arguments.`);
    return command.run(args, context);
  }

  return { list, run };
}

const synopsisOf = ({ name, usage }: SlashCommand): string => `/${name} ${usage ?? ''}`.trimEnd();
