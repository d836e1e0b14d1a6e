import { table } from '../../../../base/text/format.ts';
import { describeCompaction, priced, usageTable } from '../../format/usage.ts';
import type { SlashCommand } from '../types.ts';

export const toolsCommand: SlashCommand = {
  name: 'tools',
  summary: "list the agent's tools",
  async run(_, { conversation, signal }) {
    const tools = await conversation.use(({ agent }) => agent.tools.list, signal);
    if (tools.length === 0) return { text: 'Every tool is disabled by `tools.disabled`.' };
    const rows = tools.map(({ name, description }) => [name, description.split(/(?<=\.)\s/)[0] ?? '']);
    return { text: table(rows), layout: 'columns' };
  },
};

export const usageCommand: SlashCommand = {
  name: 'usage',
  summary: 'show the tokens used, by role and model',
  run(_, { conversation: { usage, runtime } }) {
    if (usage.length === 0) return { text: 'No tokens have been used yet.' };
    return { text: usageTable(priced(usage, runtime.settings.models.prices)), layout: 'columns' };
  },
};

export const compressCommand: SlashCommand = {
  name: 'compress',
  summary: 'replace the older messages with a summary',
  async run(_, { conversation, signal }) {
    let text = 'The conversation is too short to compress.';
    await conversation.use(
      ({ agent }) =>
        agent.compact({
          signal,
          onEvent(event) {
            if (event.type === 'compaction') text = describeCompaction(event);
          },
        }),
      signal,
    );
    return { text };
  },
};

export const newCommand: SlashCommand = {
  name: 'new',
  summary: 'start an empty conversation in the same sandbox',
  async run(_, { conversation }) {
    const { id } = conversation;
    await conversation.startAnew();
    return { text: `This is a new conversation.${id ? ` The last one is stored as ${id}.` : ''}` };
  },
};
