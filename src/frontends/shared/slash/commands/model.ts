import type { LiveConversation } from '../../../../agent/conversations/live.ts';
import { CordonError } from '../../../../base/errors.ts';
import { resolveEndpoint } from '../../../../model/endpoint.ts';
import { listModels } from '../../../../model/open.ts';
import type { SlashCommand } from '../types.ts';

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
  summary: 'show the model, or go on with another',
  async run(args, { conversation, signal }) {
    const [name, provider, ...rest] = args.split(/\s+/);
    if (!name) return { text: `The model is ${describe(conversation)}.\n${await describeOffer(conversation, signal)}` };
    if (rest.length > 0) throw new CordonError('INVALID_ARGUMENT', 'Write /model NAME, or /model NAME PROVIDER.');
    await conversation.switchModel(name, provider);
    return { text: `The model is now ${describe(conversation)}. The config is unchanged.` };
  },
};
