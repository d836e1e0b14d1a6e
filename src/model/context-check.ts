import type { Finding } from '../../backends/contract.ts';
import type { Environment } from '../base/environment.ts';
import { digits } from '../base/text/format.ts';
import type { ModelEndpoint } from './endpoint.ts';
import { askServedContext, describeContext, howToRaise, WORKABLE_CONTEXT } from './served-context.ts';

/** What setup and doctor say of a model on Ollama or llama.cpp. Nothing for any other server. */
export async function checkContext(
  endpoint: ModelEndpoint,
  env: Environment,
  signal?: AbortSignal,
): Promise<Finding[]> {
  const { model = '', contextLength, transport } = endpoint;
  const served = await askServedContext(endpoint, env, signal);
  if (!served) return [];
  const has = describeContext(served, model);
  const unused = ` Cordon uses ${digits(contextLength)} of them: \`model.context_length\` sets that.`;
  const findings: Finding[] = [
    served.tokens < WORKABLE_CONTEXT
      ? { level: 'warning', text: `${has}, which is too few for most tasks.`, fix: howToRaise(served) }
      : { level: 'ok', text: `${has}.${contextLength < served.tokens ? unused : ''}` },
  ];
  if (transport === 'responses') {
    findings.push({
      level: 'warning',
      text: `On the responses transport, ${served.server} reports a reply that its own output limit cut off as complete.`,
      fix: 'Set `transport: chat_completions`.',
    });
  }
  return findings;
}
