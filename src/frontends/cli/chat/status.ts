import type { LiveConversation } from '../../../agent/conversations/live.ts';
import { visible } from '../../../base/text/format.ts';
import { accent, dim } from './style.ts';

export const SPIN_MS = 120;
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';

export function activityLine(doing: string, startedAt: number): string {
  const elapsed = performance.now() - startedAt;
  const spinner = SPINNER[Math.floor(elapsed / SPIN_MS) % SPINNER.length] ?? '';
  return `${accent(spinner)} ${visible(doing)} ${dim(`${Math.floor(elapsed / 1000)} s · Ctrl-C stops`)}`;
}

/** `tokens` is the size of the last request and its reply. */
export function footer({ model, runtime: { settings } }: LiveConversation, tokens: number): string {
  const { backend, workspace, hostHome } = settings;
  const folder = `${workspace}/`.startsWith(`${hostHome}/`) ? `~${workspace.slice(hostHome.length)}` : workspace;
  const context = tokens > 0 ? [`${Math.ceil((100 * tokens) / model.contextLength)}% of context`] : [];
  return dim(` ${visible([backend.name, model.name, ...context, folder].join(' · '))}`);
}
