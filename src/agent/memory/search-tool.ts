import { clipMiddle } from '../../base/text/clip.ts';
import type { ActOnHost } from '../../sandbox/host-gate.ts';
import { badCall } from '../tools/arguments.ts';
import type { Tool, ToolResult } from '../tools/types.ts';
import type { Archive } from './archive.ts';

type Args = {
  query?: string;
  limit: number;
  sort?: string;
  role_filter?: string;
  after?: string;
  before?: string;
  session_id?: string;
  around_message_id?: number;
  window: number;
  all_projects?: boolean;
};

type Listed = { id: string; title: string; workspace: string; updated: string };

type SearchParts = {
  archive: Archive;
  project: string;
  /** The one under way, whose words would match every query made from them. */
  conversation: string;
  /** The most recently active first. */
  list(filter: { workspace?: string; limit?: number }): Listed[];
  actOnHost: ActOnHost;
};

const MAX_LIMIT = 10;
const ROLES = ['user', 'assistant', 'tool', 'summary'];
const PARAMETERS = {
  type: 'object',
  properties: {
    query: { type: 'string', description: 'A few words, all of which must be in one message. There are no operators.' },
    limit: { type: 'integer', minimum: 1, default: 3, description: `At most ${MAX_LIMIT}.` },
    sort: { type: 'string', enum: ['newest', 'oldest'] },
    role_filter: { type: 'string', description: 'Some of user, assistant and tool, with commas between.' },
    after: { type: 'string', description: 'An ISO date or time, as is before.' },
    before: { type: 'string' },
    session_id: { type: 'string', description: 'Read this conversation or, with a query, search only it.' },
    around_message_id: { type: 'integer' },
    window: { type: 'integer', minimum: 0, maximum: 50, default: 5, description: 'Messages on each side.' },
    all_projects: { type: 'boolean', description: 'Look beyond this workspace. The user is asked.' },
  },
  additionalProperties: false,
};

export function sessionSearchTool(parts: SearchParts): Tool<Args> {
  const summarize = ({ query, session_id }: Args): string => query || session_id || 'recent conversations';
  return {
    name: 'session_search',
    description:
      'Search past conversations and their tool calls, or read one. With no query and no session_id, list the recent. ' +
      'Use it when the user refers to earlier work.',
    parameters: PARAMETERS,
    annotations: { readOnly: true, destructive: false },
    summarize,
    async run(args, context) {
      const look = (workspace?: string): ToolResult => ({
        success: true,
        ...lookUp(parts, args, workspace, context.maxChars),
      });
      if (!args.all_projects) return look(parts.project);
      const why = 'It shows the agent what was said in your other projects.';
      const ask = { rule: 'other-projects', why, detail: `For: ${summarize(args)}` };
      return parts.actOnHost(context, { summary: 'read the conversations of all projects', ask }, look);
    },
  };
}

function lookUp(
  { archive, list, conversation }: SearchParts,
  args: Args,
  workspace: string | undefined,
  maxChars: number,
): ToolResult {
  const { query, session_id: chosen, around_message_id: around } = args;
  const limit = Math.min(args.limit, MAX_LIMIT);
  if (chosen && !list({ workspace }).some(({ id }) => id === chosen)) {
    throw badCall(`There is no conversation ${JSON.stringify(chosen)}${workspace ? ' in this project' : ''}.`);
  }
  if (query?.trim()) {
    const hits = archive.search({
      ...{ query, limit, workspace, oldestFirst: args.sort === 'oldest', roles: rolesIn(args.role_filter) },
      ...{ after: timeOf('after', args.after), before: timeOf('before', args.before) },
      ...(chosen ? { conversation: chosen } : { exceptConversation: conversation }),
    });
    const results = hits.map(({ conversationId: session_id, messageId: match_message_id, ...hit }) => ({
      session_id,
      match_message_id,
      ...hit,
    }));
    return { results, ...(hits.length === 0 && { hint: `Try fewer words${workspace ? ', or all_projects' : ''}.` }) };
  }
  if (chosen) {
    const messages = archive.read(chosen, around, args.window);
    const share = Math.floor(maxChars / 2 / messages.length);
    return {
      session_id: chosen,
      messages: messages.map(({ text, ...rest }) => ({ ...rest, content: clipMiddle(text, share) })),
    };
  }
  const recent = list({ workspace, limit: limit + 1 }).filter(({ id }) => id !== conversation);
  return {
    results: recent
      .slice(0, limit)
      .map(({ id, title, workspace, updated }) => ({ session_id: id, title, workspace, updated })),
  };
}

function rolesIn(filter = ''): string[] | undefined {
  const roles = filter.toLowerCase().match(/[^\s,]+/g) ?? undefined;
  if (roles?.some((role) => !ROLES.includes(role))) throw badCall(`role_filter takes: ${ROLES.join(', ')}.`);
  return roles;
}

function timeOf(name: string, written: string | undefined): string | undefined {
  if (!written) return undefined;
  const time = /^\d{4}-\d\d/.test(written) ? Date.parse(written) : Number.NaN;
  if (Number.isNaN(time)) throw badCall(`${name} must be an ISO date or time, such as 2025-03-01.`);
  return new Date(time).toISOString();
}
