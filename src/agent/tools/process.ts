import { stripVTControlCharacters } from 'node:util';
import { CordonError, codeOf, messageOf } from '../../base/errors.ts';
import { clipLine } from '../../base/text/clip.ts';
import type { BackgroundProcess, StartOptions } from '../../sandbox/processes/process.ts';
import { type Processes, processesOf } from '../../sandbox/processes/processes.ts';
import { internalOf } from '../../sandbox/sandbox.ts';
import { badCall } from './arguments.ts';
import { whyUnfinished } from './commands.ts';
import type { Tool, ToolContext, ToolResult } from './types.ts';

const ACTIONS = ['list', 'poll', 'log', 'wait', 'kill', 'write', 'submit', 'close'] as const;

type Args = {
  action: (typeof ACTIONS)[number];
  session_id?: string;
  data?: string;
  timeout: number;
  offset?: number;
  limit: number;
};

const SHOWN_CHARS = 30_000;
const LINE_CHARS = 2000;
const COMMAND_CHARS = 200;

function processesIn({ sandbox }: ToolContext): Processes {
  const internal = internalOf(sandbox);
  if (internal) return processesOf(internal);
  throw new CordonError('UNSUPPORTED', 'Background processes need a sandbox that came from openSandbox.');
}

/** The `terminal` tool's `background`. */
export async function startInBackground(
  command: string,
  options: StartOptions,
  context: ToolContext,
): Promise<ToolResult> {
  const { process, refusal } = await processesIn(context).start(command, { ...options, ...context.call });
  if (refusal) return { output: '', exit_code: -1, error: whyUnfinished(refusal), status: refusal.status };
  return { ...report(process, context), error: null };
}

function summary({ id, command, ending }: BackgroundProcess): ToolResult {
  const status = ending?.status === 'cancelled' ? 'killed' : (ending?.status ?? 'running');
  return {
    session_id: id,
    command: clipLine(command, COMMAND_CHARS),
    status,
    ...(ending && { exit_code: ending.exitCode }),
  };
}

function report(process: BackgroundProcess, context: ToolContext): ToolResult {
  const { output, skipped, screen, notices } = process.poll(Math.min(SHOWN_CHARS, context.maxChars));
  for (const text of notices) context.onNotice(text);
  if (skipped)
    context.onNotice(`${skipped} characters came before this output. The action log has the newest of them.`);
  // What a full-screen program sends is every frame that it drew, and the last says it all.
  if (screen !== undefined && !process.ending) return { ...summary(process), screen };
  return { ...summary(process), output: stripVTControlCharacters(output), ...(screen && { screen }) };
}

function log(process: BackgroundProcess, { offset, limit }: Args, { maxChars }: ToolContext): ToolResult {
  const { text, first, total } = process.log(offset, limit);
  const lines = stripVTControlCharacters(text).match(/[^\n]*\n|[^\n]+/g) ?? [];
  const clipped = lines.map((line) => clipLine(line.replace(/\n$/, ''), LINE_CHARS));
  let room = Math.min(SHOWN_CHARS, maxChars);
  const fits = (line: string): boolean => {
    room -= line.length + 1;
    return room >= 0;
  };
  const shown = offset === undefined ? clipped.toReversed().filter(fits).reverse() : clipped.filter(fits);
  const from = offset === undefined ? first + clipped.length - shown.length : first;
  return { ...summary(process), output: shown.join('\n'), offset: from, lines: shown.length, total_lines: total };
}

async function act(process: BackgroundProcess, args: Args, context: ToolContext): Promise<ToolResult> {
  const { action, data = '', timeout } = args;
  if (action === 'log') return log(process, args, context);
  if (action === 'poll') return report(process, context);
  if (action === 'wait') {
    const { signal } = context.call;
    const ended = await process.wait({ timeoutMs: timeout * 1000, signal });
    return { ...report(process, context), ...(!ended && { status: signal?.aborted ? 'interrupted' : 'timeout' }) };
  }
  if (process.ending) {
    const unsent = action === 'write' || action === 'submit';
    return { ...report(process, context), status: 'already_exited', ...(unsent && { error: 'Nothing was sent.' }) };
  }
  if (action === 'kill') return process.kill().then(() => report(process, context));
  if (action === 'write' && !data) throw badCall('Nothing was sent: write needs data.');
  const held = await (action === 'write' || action === 'submit'
    ? process[action](data, context.call)
    : process.closeInput(context.call));
  if (held)
    context.onNotice('The shell gets this once it is a whole command with its Enter. Ctrl-C (\\u0003) discards it.');
  return summary(process);
}

export const processTool: Tool<Args> = {
  name: 'process',
  aliases: ['process_manage'],
  description:
    'Manage what terminal started with background. poll gives the output since the last poll, or the screen of a ' +
    'full-screen program. wait does so once the process has ended or the timeout has passed. log gives kept lines, ' +
    'by default the last. write sends data as it is, submit adds Enter, and close ends the input. Input to a shell ' +
    'is judged as a command.',
  parameters: {
    type: 'object',
    properties: {
      action: { type: 'string', enum: [...ACTIONS] },
      session_id: { type: 'string', description: 'Needed for all but list. A unique start of it will do' },
      data: { type: 'string' },
      timeout: { type: 'number', minimum: 0, maximum: 86_400, default: 180, description: 'For wait, in seconds' },
      offset: { type: 'integer', minimum: 0, description: 'For log: how many lines to skip' },
      limit: { type: 'integer', minimum: 1, default: 200 },
    },
    required: ['action'],
    additionalProperties: false,
  },
  annotations: { readOnly: false, destructive: true },
  onlyReads: ({ action }) => ['list', 'poll', 'log', 'wait'].includes(action),
  summarize: ({ action, session_id, data }) => [action, session_id, data].filter(Boolean).join(' '),
  async run(args, context) {
    const processes = processesIn(context);
    if (args.action === 'list') {
      const age = ({ startedAt }: BackgroundProcess): number => Math.round((Date.now() - startedAt) / 1000);
      return { processes: processes.list().map((each) => ({ ...summary(each), started_seconds_ago: age(each) })) };
    }
    if (!args.session_id) throw badCall(`${args.action} needs a session_id. The action list shows them.`);
    try {
      return await act(processes.find(args.session_id), args, context);
    } catch (error) {
      if (codeOf(error) === 'NOT_FOUND') return { status: 'not_found', error: messageOf(error) };
      throw error;
    }
  },
};
