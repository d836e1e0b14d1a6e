import type { LiveConversation } from '../../../agent/conversations/live.ts';
import { openSkills } from '../../../agent/personal.ts';
import { checkName } from '../../../agent/skills/manifest.ts';
import { queryAudit } from '../../../audit/query.ts';
import type { AuditEntry } from '../../../audit/types.ts';
import { CordonError } from '../../../base/errors.ts';
import { clipMiddle, startOf } from '../../../base/text/clip.ts';
import { counted, table } from '../../../base/text/format.ts';
import { resolveEndpoint } from '../../../model/endpoint.ts';
import { listModels } from '../../../model/open.ts';
import type { SandboxInfo } from '../../../sandbox/types.ts';
import { describeCheckpoint, describeNotCovered, describeUndo } from '../../../workspace/checkpoints/format.ts';
import { diffWorkspace, undoWorkspace } from '../../../workspace/checkpoints/undo.ts';
import { actionOf, findingsOf, labelOf, resultOf } from '../format/audit.ts';
import { listSkills, skillsTable } from '../format/skills.ts';
import { describeCompaction, priced, usageTable } from '../format/usage.ts';
import type { SlashCommand, SlashReply } from './types.ts';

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

const MAX_LISTED = 30;

function describe({ runtime: { settings }, model }: LiveConversation): string {
  return `${model.name} at ${resolveEndpoint('main', settings.models, settings.env).url.host}`;
}

async function describeOffer({ runtime: { settings } }: LiveConversation, signal: AbortSignal): Promise<string> {
  try {
    const names = await listModels(settings.models, settings.env, signal);
    const rest = names.length > MAX_LISTED ? ` and ${names.length - MAX_LISTED} more` : '';
    return `It offers: ${names.slice(0, MAX_LISTED).join(', ') || 'no list'}${rest}.`;
  } catch (error) {
    if (!(error instanceof CordonError) || error.code !== 'MODEL') throw error;
    return `Its models could not be listed. ${error.message}`;
  }
}

export const modelCommand: SlashCommand = {
  name: 'model',
  usage: '[NAME [PROVIDER]]',
  summary: 'show the model, or switch to another',
  async run(args, { conversation, signal }) {
    const [name, provider, ...rest] = args.split(/\s+/);
    if (!name) return { text: `The model is ${describe(conversation)}.\n${await describeOffer(conversation, signal)}` };
    if (rest.length > 0) throw new CordonError('INVALID_ARGUMENT', 'Write /model NAME, or /model NAME PROVIDER.');
    await conversation.switchModel(name, provider);
    return { text: `The model is now ${describe(conversation)}. The config is unchanged.` };
  },
};

export function describeSandbox({ backend, target, workspace, enforced }: SandboxInfo): string {
  const parts = { files: enforced.filesystem, processes: enforced.processes, network: enforced.network };
  const confined = Object.entries(parts).flatMap(([name, isEnforced]) => (isEnforced ? name : []));
  const where = target === backend ? backend : `${backend} (${target})`;
  return `${where}, in ${workspace}. Confined: ${confined.join(', ') || 'nothing, checks only'}.`;
}

/** Any other driver's name works too, but these two need no settings. */
function choices({ runtime }: LiveConversation): string[] {
  return [...new Set(['local', 'docker', ...Object.keys(runtime.settings.backends)])];
}

export const backendCommand: SlashCommand = {
  name: 'backend',
  usage: '[NAME]',
  summary: 'show where commands run, or move to a new sandbox',
  suggest: choices,
  async run(name, { conversation, signal }) {
    if (name) await conversation.switchBackend(name, signal);
    const where = await conversation.use(({ sandbox }) => describeSandbox(sandbox.info), signal);
    if (name) return { text: `Commands now run on ${where}` };
    return { text: `Commands run on ${where}\nBackends: ${choices(conversation).join(', ')}.` };
  },
};

const MAX_DIFF_CHARS = 60_000;
const MAX_NEWS_CHARS = 2000;

function checkpointIn(args: string): number | undefined {
  if (/^\d{0,9}$/.test(args)) return args ? Number(args) : undefined;
  throw new CordonError('INVALID_ARGUMENT', "Give a checkpoint's number, or nothing. `cordon undo --list` shows them.");
}

export const diffCommand: SlashCommand = {
  name: 'diff',
  usage: '[NUMBER]',
  summary: 'show what has changed since the last checkpoint',
  async run(args, { conversation, signal }) {
    const id = checkpointIn(args);
    const decoder = new TextDecoder();
    let patch = '';
    const onPatch = (bytes: Buffer): void => {
      if (patch.length <= MAX_DIFF_CHARS) patch += decoder.decode(bytes, { stream: true });
    };
    const { checkpoint, changes, omissions } = await conversation.use(
      ({ sandbox }) => diffWorkspace(sandbox, { id, onPatch, signal }),
      signal,
    );
    const lines = [
      startOf(patch, MAX_DIFF_CHARS).trimEnd(),
      patch.length > MAX_DIFF_CHARS && '… `cordon diff` shows the rest.',
      `${counted(changes.length, 'file')} changed since ${describeCheckpoint(checkpoint)}.`,
      ...describeNotCovered(omissions),
    ];
    return { text: lines.filter(Boolean).join('\n'), layout: 'diff' };
  },
};

export const undoCommand: SlashCommand = {
  name: 'undo',
  usage: '[NUMBER]',
  summary: 'undo what /diff shows; a second /undo restores it',
  async run(args, { conversation, signal, confirm }) {
    const id = checkpointIn(args);
    const undone = await conversation.use(
      ({ sandbox }) => undoWorkspace(sandbox, { id, confirm, interruption: () => signal }),
      signal,
    );
    const paths = clipMiddle(JSON.stringify(undone.changes.map(({ path }) => path)), MAX_NEWS_CHARS);
    if (undone.changes.length > 0) {
      conversation.tellModel(`The user put these files back to ${describeCheckpoint(undone.checkpoint)}: ${paths}`);
    }
    return { text: describeUndo(undone).join('\n') };
  },
};

const DEFAULT_COUNT = 20;
const MAX_ACTION_CHARS = 300;

function rowsOf(entry: AuditEntry): string[][] {
  const approval = entry.approvedBy ? `, approved by ${entry.approvedBy}` : '';
  return [
    [String(entry.id), resultOf(entry) + approval, clipMiddle(actionOf(entry), MAX_ACTION_CHARS)],
    ...findingsOf(entry).map((each) => [
      '',
      '',
      `└ ${[labelOf(each), each.subject ?? []].flat().join(' ')}: ${each.why}`,
    ]),
  ];
}

export const auditCommand: SlashCommand = {
  name: 'audit',
  usage: '[blocked] [COUNT]',
  summary: 'show what was recorded in this conversation',
  suggest: () => ['blocked'],
  run(args, { conversation }) {
    const [isValid, blocked, count = DEFAULT_COUNT] = /^(?:--)?(blocked)?\s*([1-9]\d{0,2})?$/.exec(args) ?? [];
    if (isValid === undefined) {
      throw new CordonError('INVALID_ARGUMENT', 'Write /audit, /audit blocked, or either with a count up to 999.');
    }
    const { runtime, sandboxIds, opened } = conversation;
    const entries: AuditEntry[] = [];
    // Other people's conversations share the store, as on a gateway.
    for (const entry of queryAudit(runtime.store, { since: opened, blocked: Boolean(blocked) }).entries()) {
      if (sandboxIds.includes(entry.sandboxId) && entries.push(entry) > Number(count)) entries.shift();
    }
    if (entries.length === 0) return { text: `Nothing has been ${blocked ? 'blocked' : 'recorded'} yet.` };
    return { text: table([['ID', 'RESULT', 'ACTION'], ...entries.flatMap(rowsOf)]), layout: 'columns' };
  },
};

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
