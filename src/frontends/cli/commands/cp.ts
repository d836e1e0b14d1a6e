import { CordonError } from '../../../base/errors.ts';
import { EXIT } from '../../../base/exit-codes.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { copyPaths } from '../copy-paths.ts';
import { interruptSignal, runtimeOptionsOf } from '../flags.ts';
import { notice, printJson, progress } from '../output.ts';

const PROGRESS_EVERY_MS = 100;

function sizeOf(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

function showProgress(): (bytes: number, total: number | undefined) => void {
  let last: number | undefined;
  return (bytes, total) => {
    last ??= Date.now();
    if (Date.now() - last < PROGRESS_EVERY_MS) return;
    last = Date.now();
    progress(`Copying: ${sizeOf(bytes)}${total === undefined ? '' : ` of ${sizeOf(total)}`}`);
  };
}

const define: DefineCommand = (command) =>
  command
    .usage('[options] SOURCE... DESTINATION')
    .argument('<paths...>', 'write a path in the sandbox as sandbox:PATH or BACKEND:PATH')
    .option('--session <name>', 'copy to or from this named session')
    .action(async (paths: string[]) => {
      const flags = command.optsWithGlobals<CommonFlags & { session?: string }>();
      const destination = paths.pop();
      if (destination === undefined || !paths.length) {
        throw new CordonError(
          'INVALID_ARGUMENT',
          'Give a source and a destination, as in `cordon cp notes.txt sandbox:docs/`.',
        );
      }
      const options = {
        ...runtimeOptionsOf(flags),
        session: flags.session,
        signal: interruptSignal(),
        onBytes: showProgress(),
      };
      const results = await copyPaths(paths, destination, options).finally(() => progress(''));
      for (const result of results) {
        for (const { path, why } of result.skipped) notice(`Not copied: ${path}: ${why}`);
        if (result.skipped.some(({ failed }) => failed)) process.exitCode = EXIT.failed;
        if (flags.json) await printJson(result);
        else
          notice(
            `Copied ${result.files} ${result.files === 1 ? 'file' : 'files'} (${sizeOf(result.bytes)}) to ${result.destination}`,
          );
      }
    });

export default define;
