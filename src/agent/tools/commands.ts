import { CordonError } from '../../base/errors.ts';
import type { ExecResult } from '../../sandbox/types.ts';
import type { ToolContext } from './types.ts';

const MAX_STDOUT_CHARS = 32 * 1024 * 1024;

/** Why a command did not run to its end, in words that a model can act on. Null when it did. */
export function whyUnfinished(result: ExecResult): string | null {
  if (result.status === 'exited') return null;
  const wasStopped = result.status === 'cancelled' && result.blockedBy === null;
  const interrupted = 'The user interrupted the command. It may have done part of its work.';
  return [...(wasStopped ? [interrupted] : []), ...result.notices].join('\n') || result.status;
}

/** Runs a program for a tool, and gives its whole output. It throws unless the program ran to its end. */
export async function runForTool(
  { sandbox, call, onNotice }: ToolContext,
  words: readonly string[],
): Promise<ExecResult> {
  const overflow = new AbortController();
  let stdout = '';
  const result = await sandbox.exec(words, {
    ...call,
    signal: AbortSignal.any([overflow.signal, ...(call.signal ? [call.signal] : [])]),
    onOutput({ stream, text }) {
      if (stdout.length > MAX_STDOUT_CHARS) overflow.abort();
      else if (stream === 'stdout') stdout += text;
    },
  });
  if (overflow.signal.aborted) {
    throw new CordonError('TOO_LARGE', `${words[0]} printed over 32 MiB. Narrow the path or the pattern.`);
  }
  const problem = whyUnfinished(result);
  if (problem) throw new CordonError(result.status === 'blocked' ? 'BLOCKED' : 'IO', problem);
  for (const text of result.notices) onNotice(text);
  return { ...result, stdout };
}

/** As `runForTool`, and it throws unless the exit code is 0. */
export async function mustRun(context: ToolContext, words: readonly string[]): Promise<void> {
  const { exitCode, stderr } = await runForTool(context, words);
  if (exitCode !== 0) throw new CordonError('IO', stderr.trim() || `${words[0]} exited with ${exitCode}.`);
}
