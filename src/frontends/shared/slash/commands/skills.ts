import type { LiveConversation } from '../../../../agent/conversations/live.ts';
import { openSkills } from '../../../../agent/personal.ts';
import { checkName } from '../../../../agent/skills/manifest.ts';
import { CordonError } from '../../../../base/errors.ts';
import { listSkills, skillsTable } from '../../format/skills.ts';
import type { SlashCommand, SlashReply } from '../types.ts';

const SAVE = `Turn what worked in this conversation into a skill, so that a later run can do it without finding it out again.
Write for an agent that has not seen this conversation: when to use it, the steps with their exact commands, the traps \
that we met, and how to check the result. Leave out dead ends, secrets and what held only today. The description alone \
decides whether it is loaded, so say there what it does and when. Save it with skill_manage; if a skill already covers \
this, improve that one.`;

/** What `/NAME TASK` asks for. Undefined when there is no such skill. */
export function skillPrompt({ runtime }: LiveConversation, name: string, task: string): SlashReply | undefined {
  if (!openSkills(runtime).find(name)) return undefined;
  return { prompt: `Load the skill ${name} with skill_view, and follow it.\n${task}`.trimEnd() };
}

export const skillsCommand: SlashCommand = {
  name: 'skills',
  summary: 'list the skills, use one, or save this conversation as one',
  usage: '[NAME [TASK] | save [NAME]]',
  suggest: ({ runtime }) => [
    'save',
    ...openSkills(runtime)
      .scan()
      .skills.map(({ name }) => name),
  ],
  run(args, { conversation }) {
    const [, word = '', rest = ''] = /^(\S*)\s*(.*)$/s.exec(args) ?? [];
    if (word === '' || word === 'list') {
      return { text: skillsTable(listSkills(openSkills(conversation.runtime)).skills), layout: 'columns' };
    }
    if (word === 'save') {
      const naming = rest && `\nName it ${checkName(rest.toLowerCase().replace(/\s+/g, '-'))}.`;
      if (conversation.messages.length > 0) return { prompt: SAVE + naming };
      throw new CordonError('INVALID_ARGUMENT', 'There is nothing to save yet. Work through the task first.');
    }
    const reply = skillPrompt(conversation, word, rest);
    if (reply) return reply;
    throw new CordonError('NOT_FOUND', `There is no skill ${JSON.stringify(word)}. /skills lists them.`);
  },
};
