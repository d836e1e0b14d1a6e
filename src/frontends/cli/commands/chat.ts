import { CordonError } from '../../../base/errors.ts';
import { EXIT } from '../../../base/exit-codes.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { interruptSignal, loadOptionsOf } from '../flags.ts';
import { notice } from '../output.ts';

type Flags = CommonFlags & { model?: string; session?: string; resume?: string | true };

function requireTerminal({ json }: Flags): void {
  if (process.stdin.isTTY && process.stdout.isTTY && process.env.TERM !== 'dumb' && !json) return;
  throw new CordonError(
    'UNSUPPORTED',
    `${json ? 'The chat has no JSON output' : 'The chat needs a terminal'}. ` +
      "From a script or a pipe, use `cordon run 'TASK'`. `cordon --help` lists the commands.",
  );
}

async function converse(flags: Flags): Promise<void> {
  requireTerminal(flags);
  const { model, session, resume, profile } = flags;
  const chat = new (await import('../chat/chat.ts')).TerminalChat();
  const signal = interruptSignal();
  signal.addEventListener('abort', () => chat.leave());
  process.stdin.on('end', () => chat.leave()).on('error', () => chat.leave());

  const id = await chat.run({ ...loadOptionsOf(flags), model, session, resume });
  if (id) notice(`To go on: cordon ${profile ? `-p ${profile} ` : ''}--resume ${id}`);
  if (signal.aborted) process.exitCode = EXIT.interrupted;
}

const define: DefineCommand = (command) =>
  command
    .option('--resume [id]', 'continue a saved conversation (default: the last one in this workspace)')
    .option('--model <name>', 'the model to use (default: model.default in the config)')
    .option('--session <name>', 'use a named session, whose sandbox is saved between runs')
    .action(() => converse(command.optsWithGlobals<Flags>()));

export default define;
