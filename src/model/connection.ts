import type { Environment } from '../base/environment.ts';
import type { Attempt } from './attempt.ts';
import { type Caller, createCaller } from './caller.ts';
import { createDialect, type Prepared } from './dialect.ts';
import type { ModelEndpoint } from './endpoint.ts';
import { asksForLeast, isAboutEffort, isWrongRoute, needsResponses, nextEffort, RequestError } from './failure.ts';
import { fetchFor } from './fetch.ts';
import { wellFormed } from './sendable.ts';
import type { ModelRequest } from './types.ts';
import type { Wire, WireReply } from './wire.ts';

const WIRES = {
  chat_completions: () => import('./wires/chat-completions.ts'),
  responses: () => import('./wires/responses.ts'),
  anthropic_messages: () => import('./wires/anthropic-messages.ts'),
};

export type Received = WireReply & Pick<Prepared, 'replayFor'>;
type Ask = (request: ModelRequest) => Promise<Received>;

export async function connectEndpoint(
  endpoint: ModelEndpoint,
  env: Environment,
): Promise<{ wire: Wire; call: Caller }> {
  const wire = (await WIRES[endpoint.transport]()).createWire(endpoint);
  return { wire, call: createCaller(endpoint, await fetchFor(endpoint, env)) };
}

async function overOneTransport(endpoint: ModelEndpoint, model: string, env: Environment): Promise<Ask> {
  const { wire, call } = await connectEndpoint(endpoint, env);
  const prepare = createDialect(endpoint.transport, endpoint.url.host, model);
  let effort = endpoint.reasoningEffort;

  return (request) => {
    let prepared: Prepared;

    async function attempt(link: Attempt): Promise<Received> {
      prepared = prepare(request);
      const wireRequest = {
        model,
        system: wellFormed(request.system),
        messages: prepared.messages,
        tools: request.tools ?? [],
        maxTokens: request.maxTokens,
        effort,
        onText: (text: string) => text && request.onText?.(text),
      };
      return { ...(await wire.complete(wireRequest, link)), replayFor: prepared.replayFor };
    }

    function adapt(complaint: string): boolean {
      if (prepared.adapt(complaint) || wire.adapt(complaint)) return true;
      if (!effort || !asksForLeast(endpoint.reasoningEffort) || !isAboutEffort(complaint)) return false;
      const refused = effort;
      effort = nextEffort(refused, complaint);
      const instead = effort ? `\`${effort}\`` : 'its default';
      request.onRetry?.(`${model} does not take \`reasoning_effort: ${refused}\`. Using ${instead}.`);
      return true;
    }

    return call(attempt, { signal: request.signal, onRetry: request.onRetry, adapt });
  };
}

/** Unless the config names a transport, it moves to `responses` for good when the server asks for that. */
export async function openConnection(endpoint: ModelEndpoint, model: string, env: Environment): Promise<Ask> {
  let ask = await overOneTransport(endpoint, model, env);
  if (endpoint.namesTransport || endpoint.transport !== 'chat_completions') return ask;

  return async (request) => {
    try {
      return await ask(request);
    } catch (refusal) {
      if (!(refusal instanceof RequestError && needsResponses(refusal.failure))) throw refusal;
      request.onRetry?.(`${model} needs the Responses API. Using it: \`transport: responses\` saves this step.`);
      const before = ask;
      ask = await overOneTransport({ ...endpoint, transport: 'responses' }, model, env);
      return ask(request).catch((error) => {
        if (!(error instanceof RequestError && isWrongRoute(error.failure))) throw error;
        ask = before;
        throw refusal;
      });
    }
  };
}
