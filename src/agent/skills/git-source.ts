import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '../../base/environment.ts';
import { CordonError } from '../../base/errors.ts';
import { findProgramOrExplain, trustedEnv } from '../../base/host/programs.ts';
import { runProgram } from '../../base/host/spawn.ts';

/** `path` is a folder within the repository. */
type GitSource = { url: string; ref?: string | undefined; path?: string | undefined };

const TIME_LIMIT_MS = 10 * 60_000;
const FOLDER_PAGE = /^(https:\/\/[^/]+\/[^/]+\/[^/]+)(?:\/-)?\/(?:tree|blob)\/([^/]+)\/?(.*?)(?:\/?SKILL\.md)?\/?$/;
/** The variables that say how to reach a server. Others of git's could point it at the user's own repository. */
const FOR_CONNECTING = /^GIT_(SSH|SSL_|ASKPASS|TERMINAL_PROMPT|PROXY_|CONFIG_|EXEC_PATH)/;

/** Undefined for what is no URL. The address of a folder's page on a forge is taken apart. */
export function parseGitSource(written: string): GitSource | undefined {
  if (!/^((https?|ssh|git|file):\/\/|\w[\w.-]*@\w[\w.-]*:)/.test(written)) return undefined;
  const [address = '', fragment] = written.split('#');
  const [, url, ref, path = ''] = FOLDER_PAGE.exec(address) ?? [];
  return url ? { url, ref, path: path.replaceAll('%20', ' ') } : { url: address, ref: fragment || undefined };
}

export const withoutLogin = (text: string): string => text.replace(/(https?:\/\/)[^/\s]*@/g, '$1');

/** Puts one commit's files into an empty folder, and gives its id. No hook, filter or submodule has a part in it. */
export async function checkOut(
  { url, ref = 'HEAD' }: GitSource,
  folder: string,
  hostEnv: Environment,
  signal?: AbortSignal,
  workspace?: string,
): Promise<string> {
  const program = findProgramOrExplain('git', hostEnv, workspace);
  if (!program) throw new CordonError('NOT_FOUND', 'Installing from a URL needs git. Install git, or name a folder.');
  const inherited = Object.entries(trustedEnv(hostEnv, workspace)).filter(
    ([name]) => !name.startsWith('GIT_') || FOR_CONNECTING.test(name),
  );
  const env = { ...Object.fromEntries(inherited), GIT_ALLOW_PROTOCOL: 'https:http:ssh:git:file' };
  const git = async (...args: string[]): Promise<string> => {
    const settings = [
      'core.hooksPath=/dev/null',
      'core.fsmonitor=false',
      'submodule.recurse=false',
      'gc.auto=0',
      'maintenance.auto=false',
    ];
    const limit = AbortSignal.timeout(TIME_LIMIT_MS);
    const flags = ['-C', folder, ...settings.flatMap((each) => ['-c', each])];
    const { code, stdout, stderr } = await runProgram(program, [...flags, ...args], {
      env,
      signal: AbortSignal.any([limit, ...(signal ? [signal] : [])]),
    });
    if (code === 0) return stdout.toString().trim();
    if (signal?.aborted) throw new CordonError('CANCELLED', 'Cancelled.');
    const why = limit.aborted ? 'it took over 10 minutes' : stderr.split('\n')[0];
    throw new CordonError(
      'IO',
      withoutLogin(`Cannot fetch ${ref} of ${url} (${why}). Check the address and your access.`),
    );
  };

  if (!/^\w[\w./@-]*$/.test(ref)) {
    throw new CordonError('INVALID_ARGUMENT', `${JSON.stringify(ref)} is not a branch, a tag or a commit.`);
  }
  await git('init', '--quiet', '--template=');
  // These outrank the repository's own attributes, which could name a filter that the user has configured.
  mkdirSync(join(folder, '.git/info'), { recursive: true });
  writeFileSync(join(folder, '.git/info/attributes'), '* -filter -text -ident -working-tree-encoding\n');
  await git('fetch', '--quiet', '--depth=1', '--no-tags', '--no-recurse-submodules', '--', url, ref);
  await git('checkout', '--quiet', '--detach', 'FETCH_HEAD');
  return git('rev-parse', 'HEAD');
}
