import { randomBytes } from 'node:crypto';
import { stripVTControlCharacters } from 'node:util';
import { CordonError } from '../../base/errors.ts';
import { HeadAndTail } from '../../base/text/clip.ts';
import { InternalSandbox } from '../../sandbox/sandbox.ts';
import type { ExecOptions, Sandbox } from '../../sandbox/types.ts';
import { badCall } from './arguments.ts';
import { whyUnfinished } from './commands.ts';
import { startInBackground } from './process.ts';
import type { Tool, ToolContext, ToolResult } from './types.ts';

type Args = {
  command: string;
  timeout?: number;
  workdir?: string;
  background?: boolean;
  pty?: boolean;
  unconfined?: boolean;
  reason?: string;
};

const SHOWN_CHARS = 30_000;
const SAVED_CHARS = 4_000_000;

export function terminalTool(sandbox: Sandbox): Tool<Args> {
  const saved = savedOutput(sandbox);
  return {
    name: 'terminal',
    description:
      'Run a shell command. The current folder and exported variables carry over to later calls. In the foreground there is no ' +
      'terminal and no input, so pass the flags that avoid prompts. Of long output you get the start and the end, ' +
      'and full_output_path has the rest. To read, search or edit files, prefer the file tools.',
    parameters: {
      type: 'object',
      properties: {
        command: { type: 'string', minLength: 1 },
        timeout: {
          type: 'number',
          exclusiveMinimum: 0,
          maximum: 86_400,
          description: 'In seconds. Not for background',
        },
        workdir: { type: 'string', description: 'The folder to run in, for this call only' },
        background: {
          type: 'boolean',
          description:
            'Return a session_id at once, for the process tool. For servers, long jobs and whatever needs input',
        },
        pty: { type: 'boolean', description: 'With background: give it a terminal, as REPLs and coding agents need' },
        unconfined: {
          type: 'boolean',
          description: 'Ask the user to let this one command run outside the sandbox, when it cannot work inside',
        },
        reason: { type: 'string', description: 'Why it must run unconfined. The user reads this' },
      },
      required: ['command'],
      additionalProperties: false,
    },
    annotations: { readOnly: false, destructive: true },
    summarize: ({ command }) => command,
    // A failure to judge it comes again when it is run. A sandbox that a user wrote cannot be asked.
    onlyReads: async ({ command: script, background }) =>
      !background &&
      sandbox instanceof InternalSandbox &&
      sandbox.judge({ kind: 'command', script }).then(
        ({ onlyReads }) => onlyReads,
        () => false,
      ),
    async run(args, context) {
      const options = optionsOf(args);
      if (args.background) return startInBackground(args.command, { ...options, pty: args.pty }, context);
      if (args.pty) throw badCall('Nothing was run: pty needs background, so that the process tool can type to it.');
      return runInForeground(args.command, options, context, saved);
    },
    close: saved.removeAll,
  };
}

function optionsOf({ timeout, workdir, unconfined, reason = '', background }: Args): ExecOptions {
  if (unconfined && !reason.trim()) throw badCall('Nothing was run: unconfined needs a reason for the user to read.');
  return {
    // Models give a timeout out of habit, and do not mean it to end their server.
    timeoutMs: background ? undefined : timeout && timeout * 1000,
    cwd: workdir || undefined,
    unconfined: unconfined ? { reason } : undefined,
  };
}

async function runInForeground(
  command: string,
  options: ExecOptions,
  context: ToolContext,
  saved: SavedOutput,
): Promise<ToolResult> {
  const limit = Math.min(SHOWN_CHARS, context.maxChars);
  const shown = new HeadAndTail(limit);
  const whole = new HeadAndTail(SAVED_CHARS);
  const cwdBefore = context.sandbox.cwd;

  const result = await context.sandbox.exec(command, {
    ...context.call,
    ...options,
    onOutput({ text }) {
      shown.add(text);
      whole.add(text);
      return context.onOutput(text);
    },
  });

  const error = whyUnfinished(result);
  if (!error) for (const text of result.notices) context.onNotice(text);
  const fullPath = whole.length > limit ? await saved.save(whole.toString(), context.call) : undefined;
  return {
    output: stripVTControlCharacters(shown.toString()),
    exit_code: result.status === 'blocked' ? -1 : result.exitCode,
    error,
    ...(result.status !== 'exited' && { status: result.status }),
    ...(context.sandbox.cwd !== cwdBefore && { cwd: context.sandbox.cwd }),
    ...(fullPath && { full_output_path: fullPath }),
  };
}

const MAX_FILES = 16;

type SavedOutput = {
  /** Gives the path on the target, or undefined when it cannot be written there. */
  save(text: string, call: ToolContext['call']): Promise<string | undefined>;
  removeAll(): Promise<void>;
};

/** Keeps the latest long outputs in the target's temp folder, readable by their owner alone. */
function savedOutput(sandbox: Sandbox): SavedOutput {
  const paths: string[] = [];
  const remove = (path: string): Promise<void> => sandbox.removeFile(path, { tool: 'terminal' }).catch(tolerate);

  return {
    async save(text, call) {
      const path = `${sandbox.info.temp}/cordon-output-${randomBytes(8).toString('hex')}.txt`;
      try {
        await sandbox.writeFile(path, text, { ...call, mode: 0o600 });
      } catch (error) {
        tolerate(error);
        return undefined;
      }
      paths.push(path);
      for (const old of paths.splice(0, paths.length - MAX_FILES)) await remove(old);
      return path;
    },
    async removeAll() {
      for (const path of paths.splice(0)) await remove(path);
    },
  };
}

/** A full disk or a closed sandbox must not cost the model the result of a command that has run. */
function tolerate(error: unknown): void {
  if (!(error instanceof CordonError)) throw error;
}
