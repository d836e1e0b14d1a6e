import { Option } from 'commander';
import { openSandbox } from '../../../runtime/index.ts';
import type { ExecResult, OutputChunk } from '../../../sandbox/types.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { commandOf } from '../exec/argv.ts';
import { hasInput, inputUntil } from '../exec/input.ts';
import { timeLimit } from '../exec/time-limit.ts';
import { interruptSignal, runtimeOptionsOf } from '../flags.ts';
import { notice, printJson, write } from '../output.ts';

type Flags = CommonFlags & {
  timeout?: number;
  session?: string;
  tty?: boolean;
  detach?: boolean;
  unconfined?: boolean;
};

const passOn = ({ stream, bytes }: OutputChunk): Promise<void> => write(bytes, process[stream]);

async function report(result: ExecResult, { json }: Flags): Promise<void> {
  process.exitCode = result.exitCode;
  for (const text of result.notices) notice(text);
  if (json) await printJson(result);
}

async function run(script: string | string[], flags: Flags): Promise<void> {
  const signal = interruptSignal();
  const opening = { ...runtimeOptionsOf(flags), session: flags.session, signal };
  const unconfined = flags.unconfined ? { reason: '--unconfined', granted: true } : undefined;
  if (flags.detach) {
    const { execDetached } = await import('../exec/detached.ts');
    const refused = await execDetached(opening, { command: script, timeoutMs: flags.timeout, unconfined }, flags.json);
    return refused && report(refused, flags);
  }

  const done = new AbortController();
  const sandbox = await openSandbox({ ...opening, oneCommand: true });
  try {
    const timeoutMs = flags.timeout ?? Number.POSITIVE_INFINITY;
    const options = { signal, timeoutMs, unconfined, onOutput: flags.json ? undefined : passOn };
    const result = flags.tty
      ? await (await import('../exec/interactive.ts')).execOnTerminal(sandbox, script, options)
      : await sandbox.exec(script, { ...options, stdin: hasInput() ? inputUntil(done.signal) : undefined });
    await report(result, flags);
  } finally {
    done.abort();
    await sandbox.close();
  }
}

const define: DefineCommand = (command) =>
  command
    .usage("[options] 'SCRIPT' | [options] -- PROGRAM [ARGS...]")
    .argument('<script...>')
    .option('--timeout <time>', 'stop it after this long: seconds, or 5m (default: no limit)', timeLimit)
    .option('--session <name>', 'keep files, folder and variables under this name')
    .addOption(new Option('-t, --tty', 'give it a terminal, joined to yours').conflicts(['detach', 'json']))
    .option('-d, --detach', 'leave it running as a job, and print the name for `cordon logs` and `cordon wait`')
    .option('--unconfined', 'run outside bubblewrap, this once; the policy still applies')
    .action((words: string[]) => run(commandOf(words), command.optsWithGlobals<Flags>()));

export default define;
