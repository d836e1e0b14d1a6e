import type { LiveConversation } from '../../../../agent/conversations/live.ts';
import type { SandboxInfo } from '../../../../sandbox/types.ts';
import type { SlashCommand } from '../types.ts';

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
    const place = await conversation.use(({ sandbox }) => describeSandbox(sandbox.info), signal);
    if (name) return { text: `Commands now run on ${place}` };
    return { text: `Commands run on ${place}\nBackends: ${choices(conversation).join(', ')}.` };
  },
};
