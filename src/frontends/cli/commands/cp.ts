import { CordonError } from '../../../base/errors.ts';
import { EXIT } from '../../../base/exit-codes.ts';
import { isWithin } from '../../../base/paths.ts';
import { openRuntime, type RuntimeOptions } from '../../../runtime/runtime.ts';
import { openHostGate } from '../../../sandbox/host-gate.ts';
import { type Copied, copyFromTarget, copyToTarget, type Transfer } from '../../../workspace/transfer/cp.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { interruptSignal, runtimeOptionsOf } from '../flags.ts';
import { notice, printJson, progress } from '../output.ts';

type End = { backend: string | undefined; path: string };

/** As for scp, a colon before the first slash ends a name. */
function endOf(written: string): End {
  const [, backend, path = ''] = /^([\w][\w.-]*):(.*)$/s.exec(written) ?? [];
  if (!written || written.includes('\0')) throw new CordonError('INVALID_ARGUMENT', 'A path must not be empty.');
  return backend ? { backend, path: path || '.' } : { backend: undefined, path: written };
}

function backendAmong(sources: End[], destination: End): string {
  const [backend, ...others] = new Set((destination.backend ? [destination] : sources).map((end) => end.backend));
  if (backend && !others.length && !(destination.backend && sources.some((end) => end.backend))) return backend;
  throw new CordonError(
    'INVALID_ARGUMENT',
    'One side must be this machine and the other one sandbox, as in `cordon cp notes.txt sandbox:docs/` or `cordon cp box:build .`. Write ./a:b for a file with a colon in its name.',
  );
}

/** Copies between the host and a sandbox. The sandbox's side is `sandbox:PATH`, or has a backend's name before the colon. */
export async function copyPaths(
  from: string[],
  to: string,
  options: RuntimeOptions & { onBytes?: Transfer['onProgress'] },
): Promise<Copied[]> {
  const [sources, destination] = [from.map(endOf), endOf(to)];
  const named = backendAmong(sources, destination);
  await using runtime = await openRuntime(
    named === 'sandbox'
      ? options
      : { ...options, backend: named, backendFrom: 'The name before the colon (a session is given by --session)' },
  );
  await using sandbox = await runtime.openSandbox();
  const gate = await openHostGate(sandbox.deps, sandbox.info);
  const { cwd: hostCwd, home } = runtime.settings;
  const transfer = { sandbox, gate, hostCwd, home, signal: options.signal, onProgress: options.onBytes };
  const into = sources.length > 1 ? `${destination.path}/` : destination.path;
  const results: Copied[] = [];
  for (const { path } of sources)
    results.push(await (destination.backend ? copyToTarget : copyFromTarget)(transfer, path, into));

  const isLost = (path: string) => !isWithin(sandbox.info.workspace, path) && sandbox.info.enforced.filesystem;
  if (destination.backend && !sandbox.info.session && results.some((result) => isLost(result.destination))) {
    sandbox.notice('What is outside the workspace may go with the sandbox, which ends now. Use --session to keep one.');
  }
  return results;
}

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
