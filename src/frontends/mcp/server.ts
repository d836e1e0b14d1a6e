// The MCP server behind `cordon mcp`. It offers the agent's tools to one client over stdio, and runs them in a sandbox
// under the policy (toolbox.ts). When a call needs approval, the client is asked to show its user a form (call.ts).

import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import {
  acceptedContent,
  type CallToolRequest,
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  inputRequired,
  type Tool as McpTool,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import manifest from '../../../package.json' with { type: 'json' };
import type { Tool } from '../../agent/tools/types.ts';
import { withOrigin } from '../../audit/origin.ts';
import { LONGEST_TIMER_MS } from '../../base/waiting.ts';
import { openRuntime, type RuntimeOptions } from '../../runtime/index.ts';
import { askForApproval, type Elicit, McpCall, showsForms, toolError, type Work } from './call.ts';
import { Toolbox } from './toolbox.ts';

/** Revisions are dates. From this one on, a server sends no requests of its own. */
const FIRST_WITH_ROUND_TRIPS = '2026-07-28';
const MAX_WAITING_CALLS = 1000;

/** Approvals come from inside the sandbox, and belong to whichever call led to them. */
const asking = new AsyncLocalStorage<Elicit | undefined>();

function describe({ name, description, parameters, annotations }: Tool): McpTool {
  return {
    name,
    description,
    inputSchema: { ...parameters, type: 'object' },
    annotations: {
      readOnlyHint: annotations.readOnly,
      destructiveHint: annotations.destructive,
      openWorldHint: !annotations.readOnly,
    },
  };
}

/** Undefined for a client that cannot ask its user. */
function elicitFor(server: Server, call: McpCall, { mcpReq }: ServerContext): Elicit | undefined {
  if ((server.getNegotiatedProtocolVersion() ?? '') >= FIRST_WITH_ROUND_TRIPS) {
    const envelope: Record<string, object | undefined> = mcpReq.envelope ?? {};
    return showsForms(envelope[CLIENT_CAPABILITIES_META_KEY]) ? call.elicit : undefined;
  }
  if (!showsForms(server.getClientCapabilities())) return undefined;
  return async (form, signal) => {
    const { action, content } = await mcpReq.send(
      { method: 'elicitation/create', params: form },
      // The approval's own time limit ends the wait, through its signal.
      { signal, timeout: LONGEST_TIMER_MS },
    );
    return action === 'accept' ? content : undefined;
  };
}

/** Newer clients name themselves in each request, and older ones when they connect. */
function clientNameOf(server: Server, { mcpReq }: ServerContext): string {
  const envelope: Record<string, { name?: unknown } | undefined> = mcpReq.envelope ?? {};
  const name = (envelope[CLIENT_INFO_META_KEY] ?? server.getClientVersion())?.name;
  return typeof name === 'string' && name ? name : 'an MCP client';
}

function createServer(toolbox: Toolbox, instructions: string): Server {
  const server = new Server(
    { name: 'cordon', version: manifest.version },
    { capabilities: { tools: {} }, instructions },
  );
  /** By a random token, which is good for one answer to one call. */
  const waiting = new Map<string, { call: McpCall; asked: unknown }>();

  async function callTool({ params: { name, arguments: args } }: CallToolRequest, context: ServerContext) {
    if (!toolbox.list.some((tool) => tool.name === name || tool.aliases?.includes(name))) {
      const names = toolbox.list.map((tool) => tool.name).join(', ');
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${name}. The tools are: ${names}.`);
    }
    const token = context.mcpReq.requestState<string>();
    const earlier = token === undefined ? undefined : waiting.get(token);
    if (token !== undefined && !isDeepStrictEqual(earlier?.asked, { name, args })) {
      return toolError('No such call is waiting for an answer, so nothing was done. Make the call again.');
    }
    waiting.delete(token ?? '');

    const call = earlier?.call ?? new McpCall();
    const work: Work = (options) =>
      withOrigin({ agent: clientNameOf(server, context) }, () =>
        asking.run(elicitFor(server, call, context), () => toolbox.call(name, args, options)),
      );
    const filled = acceptedContent(context.mcpReq.inputResponses, 'approval');
    const step = await (earlier ? call.resume(filled, context) : call.start(work, context));
    if ('result' in step) return step.result;

    const requestState = randomUUID();
    waiting.set(requestState, { call, asked: { name, args } });
    if (waiting.size > MAX_WAITING_CALLS) waiting.delete(waiting.keys().next().value ?? '');
    return inputRequired({ inputRequests: { approval: inputRequired.elicit(step.form) }, requestState });
  }

  server.setRequestHandler('tools/list', () => ({ tools: toolbox.list.map(describe) }));
  server.setRequestHandler('tools/call', callTool);
  return server;
}

class WatchedTransport extends StdioServerTransport {
  readonly gone = new AbortController();

  override async close(): Promise<void> {
    await super.close().finally(() => this.gone.abort());
  }
}

/** Serves one client on stdin and stdout, until it goes or the signal aborts. */
export async function serveMcp(options: RuntimeOptions, signal: AbortSignal): Promise<void> {
  await using runtime = await openRuntime({
    ...options,
    onApproval: (request) => askForApproval(request, asking.getStore()),
  });
  const toolbox = new Toolbox(runtime);
  const instructions =
    `These tools run commands and edit files on the user's "${runtime.settings.backend.name}" backend, under their ` +
    'policy, and every call is recorded. When a call is blocked or not approved, do not reach for the same effect ' +
    'another way, with these tools or any others: tell the user what you need and why.';
  const transport = new WatchedTransport();
  const serving = serveStdio(() => createServer(toolbox, instructions), {
    transport,
    onerror: (error) => options.onNotice?.(error.message),
  });
  const over = AbortSignal.any([signal, transport.gone.signal]);
  if (!over.aborted) await once(over, 'abort');
  await serving.close().finally(() => toolbox.close());
}
