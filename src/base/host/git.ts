// Runs git on this machine. Every call carries `INERT_GIT`, so that a repository which a sandbox has written cannot
// make git run a program.
import type { Environment } from '../environment.ts';
import { CordonError } from '../errors.ts';
import { findProgram, findProgramOrExplain, toolsPath } from './programs.ts';
import { type RunOptions, runProgram } from './spawn.ts';

type Host = { env: Environment; workspace: string };

export type Git = (args: string[], options?: RunOptions) => Promise<string>;

/**
 * A sandbox can write the repository's config, and even `git ls-files` runs what that names: a file system monitor,
 * or the transport that a partial clone fetches with.
 */
export const INERT_GIT = {
  args: [
    '--no-pager',
    '--literal-pathspecs',
    ...['core.fsmonitor=', 'core.hooksPath=/dev/null', 'safe.directory=*'].flatMap((setting) => ['-c', setting]),
  ],
  env: { GIT_OPTIONAL_LOCKS: '0', GIT_NO_LAZY_FETCH: '1', GIT_NO_REPLACE_OBJECTS: '1', GIT_ALLOW_PROTOCOL: 'none' },
};

export const hasGit = ({ env, workspace }: Host): boolean => findProgram('git', env, workspace) !== undefined;

function gitWith(host: Host, location: string[], baseEnv: RunOptions['env']): Git {
  const found = findProgram('git', host.env, host.workspace);
  const PATH = toolsPath(host.env, host.workspace);
  return async (args, options = {}) => {
    const program = found ?? findProgramOrExplain('git', host.env, host.workspace);
    if (!program) throw new CordonError('UNSUPPORTED', 'This needs git, which is not on the PATH. Install it.');
    const env = { PATH, ...baseEnv, ...INERT_GIT.env, ...options.env };
    const { code, stdout, stderr } = await runProgram(program, [...location, ...INERT_GIT.args, ...args], {
      ...options,
      env,
    });
    if (code !== 0) throw new CordonError('IO', `git ${args[0]} failed: ${stderr || `status ${code}`}`);
    return stdout.toString();
  };
}

/**
 * For asking about one of the user's repositories. Only for commands that read no file's content: those run filters.
 * With an empty `repository`, git also looks for one in the folders above.
 */
export function userGit(host: Host, folder: string, repository = ['--git-dir=.git', '--work-tree=.']): Git {
  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = host.env;
  return gitWith(host, ['-C', folder, ...repository], { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL });
}

/** For a git folder that Cordon made, with none of the user's settings. */
export function ownGit(host: Host, gitDir: string, env: RunOptions['env'] = {}): Git {
  return gitWith(host, [], { GIT_DIR: gitDir, GIT_CONFIG_NOSYSTEM: '1', ...env });
}

/** Overrides every `.gitattributes`, so that git stores and restores the very bytes. */
export const RAW_ATTRIBUTES = '* -text -eol -filter -ident -working-tree-encoding !diff\n';

export const fieldsOf = (output: string, separator = '\0'): string[] => output.split(separator).filter(Boolean);
