import type { CommonFlags, DefineCommand } from '../command.ts';
import { interruptSignal, loadOptionsOf } from '../flags.ts';
import { notice } from '../output.ts';

const define: DefineCommand = (command) =>
  command.option('--session <name>', 'use a named session, whose sandbox is saved between runs').action(async () => {
    const flags = command.optsWithGlobals<CommonFlags & { session?: string }>();
    const signal = interruptSignal();
    const { serveMcp } = await import('../../mcp/server.ts');
    if (process.stdin.isTTY)
      notice('Waiting for an MCP client on stdin. docs/reference/mcp.md shows how to add Cordon to one.');
    // No prompts: the terminal, if there is one, belongs to the client.
    await serveMcp({ ...loadOptionsOf(flags), session: flags.session, onNotice: notice }, signal);
  });

export default define;
