import type { Runtime } from '../runtime/runtime.ts';
import { actOnHost } from '../sandbox/host-gate.ts';
import { InternalSandbox } from '../sandbox/sandbox.ts';
import type { Sandbox } from '../sandbox/types.ts';
import { type Conversation, openConversations } from './conversations/conversations.ts';
import { Archive } from './memory/archive.ts';
import type { MemoryProvider } from './memory/entries.ts';
import { memoryTool } from './memory/memory-tool.ts';
import { limitsOf, memorySections, soulSection } from './memory/prompt.ts';
import { sessionSearchTool } from './memory/search-tool.ts';
import { StoredMemory } from './memory/stored.ts';
import { scheduleTool } from './schedules/open.ts';
import { skillCopies } from './skills/copies.ts';
import { SkillLibrary } from './skills/library.ts';
import { skillManageTool } from './skills/manage-tool.ts';
import { skillsSection } from './skills/prompt.ts';
import { skillsListTool, skillViewTool } from './skills/view-tools.ts';
import type { Tool } from './tools/types.ts';
import type { MessageStore } from './types.ts';

/** Tools, and the part of the prompt that goes with them. */
type AgentFeature = { tools: Tool[]; sections: string[] };

type PersonalOptions = {
  sandbox: Sandbox;
  conversation: Conversation;
  /** Whether it is the user's own agent. Any other gets only the `memory` that its caller brings. */
  isPersonal: boolean;
  /** The gateway brings a `cronjob` of its own, which knows where to deliver. */
  canSchedule: boolean;
  memory: MemoryProvider | undefined;
  disabled: readonly string[];
  onNotice(text: string): void;
};

export function openArchive({ store, redact }: Runtime): Archive {
  openConversations(store, redact);
  return new Archive(store);
}

export function openSkills({ store, settings }: Runtime): SkillLibrary {
  return new SkillLibrary(store, settings.home, settings.skills.externalDirs);
}

/** What an agent keeps from one conversation to the next. The sections are read once, so that the cached prefix holds. */
export async function openPersonalAgent(
  runtime: Runtime,
  options: PersonalOptions,
): Promise<AgentFeature & { messageStore: MessageStore }> {
  const { conversation, isPersonal } = options;
  const archive = openArchive(runtime);
  const features = [
    ...(isPersonal ? [{ tools: [], sections: [soulSection(runtime.settings.home)] }] : []),
    await remembering(runtime, options, archive),
    ...(isPersonal ? [searching(runtime, options, archive), skilled(runtime, options)] : []),
    ...(options.canSchedule ? [{ tools: [scheduleTool(runtime)], sections: [] }] : []),
  ];
  return {
    tools: features.flatMap(({ tools }) => tools),
    sections: features.flatMap(({ sections }) => sections),
    messageStore: {
      append(message) {
        conversation.append(message);
        archive.catchUp();
      },
      compact: conversation.compact,
    },
  };
}

async function remembering(
  { settings, store, redact }: Runtime,
  options: PersonalOptions,
  archive: Archive,
): Promise<AgentFeature> {
  const { memory: provider = new StoredMemory(store), conversation, disabled } = options;
  const { id } = conversation;
  const [limits, project] = [limitsOf(settings.memory), settings.workspace];
  if (limits.size === 0) return { tools: [], sections: [] };
  const source = () => ({ by: 'agent' as const, conversationId: id, messageId: archive.lastRequestIn(id) });
  return {
    tools: [memoryTool({ provider, project, limits, redact, source, actOnHost })],
    sections: disabled.includes('memory') ? [] : memorySections(await provider.recall(project), limits),
  };
}

function searching(
  { settings, store, redact }: Runtime,
  { conversation }: PersonalOptions,
  archive: Archive,
): AgentFeature {
  const { list } = openConversations(store, redact);
  const parts = { archive, list, actOnHost, project: settings.workspace, conversation: conversation.id };
  return { tools: [sessionSearchTool(parts)], sections: [] };
}

function skilled(runtime: Runtime, { sandbox, conversation, disabled, onNotice }: PersonalOptions): AgentFeature {
  if (!(sandbox instanceof InternalSandbox)) return { tools: [], sections: [] };
  const parts = { library: openSkills(runtime), conversation: conversation.id, actOnHost };
  const { skills, problems } = parts.library.scan();
  if (problems.length > 0) onNotice(`Skills that do not load: ${problems.length}. \`cordon skills\` says why.`);
  return {
    tools: [skillsListTool(parts), skillViewTool(parts, skillCopies(sandbox)), skillManageTool(parts, runtime.redact)],
    sections: disabled.includes('skill_view') ? [] : [skillsSection(skills)],
  };
}
