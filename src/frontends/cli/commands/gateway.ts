import type { CommonFlags, DefineCommand } from '../command.ts';
import { interruptSignal, loadOptionsOf } from '../flags.ts';
import { notice } from '../output.ts';

const define: DefineCommand = (command) =>
  command.action(async () => {
    const signal = interruptSignal();
    const { runGateway } = await import('../../gateway/gateway.ts');
    await runGateway({ ...loadOptionsOf(command.optsWithGlobals<CommonFlags>()), log: notice, signal });
  });

export default define;
