import { openSandbox as openInternalSandbox } from '../../runtime/index.ts';
import { INTERNAL, internalOf } from '../../sandbox/sandbox.ts';
import type { ExecOptions, FileOptions, Sandbox } from '../../sandbox/types.ts';
import { checked, invalid, type Kinds, OPEN_OPTIONS, type OpenOptions } from './options.ts';

const FILE_OPTIONS: Kinds<FileOptions> = { signal: 'AbortSignal', tool: 'string', sudo: 'boolean' };
const EXEC_OPTIONS: Kinds<ExecOptions> = {
  signal: 'AbortSignal',
  tool: 'string',
  timeoutMs: 'number',
  cwd: 'string',
  env: 'object',
  stdin: 'checked later',
  onOutput: 'function',
  unconfined: 'object',
};

type PublicSandbox = Sandbox & { [INTERNAL]: { get(): Sandbox | undefined; unwrap?(given: Sandbox): Sandbox } };

/** The sandbox behind one from `openSandbox`. A user's wrapper comes back as it is, so that its own calls are used. */
export function unwrap(call: string, sandbox: Sandbox): Sandbox {
  if (typeof sandbox?.exec !== 'function')
    throw invalid(`${call}: give the sandbox that \`await openSandbox()\` gives.`);
  return (sandbox as Partial<PublicSandbox>)[INTERNAL]?.unwrap?.(sandbox) ?? sandbox;
}

/** Only what `Sandbox` promises. The internal one also has calls that reach the shell, and options that skip a prompt. */
export function publicSandbox(sandbox: Sandbox): Sandbox {
  const result: PublicSandbox = {
    [INTERNAL]: { get: () => internalOf(sandbox), unwrap: (given) => (given === result ? sandbox : given) },
    info: sandbox.info,
    get cwd() {
      return sandbox.cwd;
    },
    async exec(command, options) {
      const { unconfined, ...rest } = checked('exec', options, EXEC_OPTIONS);
      if (unconfined && typeof unconfined.reason !== 'string')
        throw invalid('exec: unconfined needs a reason, to show the person.');
      return sandbox.exec(command, { ...rest, unconfined: unconfined && { reason: unconfined.reason } });
    },
    readFile: async (path, options) => sandbox.readFile(path, checked('readFile', options, FILE_OPTIONS)),
    writeFile: async (path, content, options) =>
      sandbox.writeFile(path, content, checked('writeFile', options, { ...FILE_OPTIONS, mode: 'number' })),
    async editFile(path, edit, options) {
      if (typeof edit !== 'function') throw invalid('editFile: edit must be a function that returns the new content.');
      return sandbox.editFile(path, edit, checked('editFile', options, FILE_OPTIONS));
    },
    removeFile: async (path, options) => sandbox.removeFile(path, checked('removeFile', options, FILE_OPTIONS)),
    async readable(paths) {
      if (!Array.isArray(paths)) throw invalid('readable: give a list of paths.');
      return sandbox.readable(paths);
    },
    close: () => sandbox.close(),
    [Symbol.asyncDispose]: () => sandbox.close(),
  };
  return result;
}

export async function openSandbox(options?: OpenOptions): Promise<Sandbox> {
  return publicSandbox(await openInternalSandbox(checked('openSandbox', options, OPEN_OPTIONS)));
}
