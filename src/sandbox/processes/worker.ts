// Gives a delegated agent, such as Codex, the credentials that `workers.NAME.env` grants it. They go only to a script
// that is exactly that program with fixed arguments, installed where commands cannot write. Anything looser would let
// another program read them.
import { posix } from 'node:path';
import { type Command, parse, type Word } from 'unbash';
import { isWithin } from '../../base/paths.ts';
import { isCredentialName } from '../../base/secrets/names.ts';
import { quote } from '../../base/text/quote.ts';
import type { SessionState } from '../../shell/state.ts';
import type { Authorization } from '../admit.ts';
import type { PolicyShell } from '../policy-shell.ts';

/** By program: the variables that a delegated agent gets, and the names that it was granted but must not get. */
export type WorkerGrants = ReadonlyMap<string, { env: Record<string, string>; withheld: string[] }>;

/** How a delegated agent starts: `setup` gives it its variables, and `command` is the one program. */
export type Delegation = { setup: string; command: string; secrets: string[] };

/** Variables that make a program load other code, which would then run with the worker's credentials. */
const LOADS_CODE = /^(?:LD_|DYLD_|NODE_|BUN_|PYTHON|BASH_ENV$|ENV$|GCONV_PATH$|OPENSSL_)/;

export const CANNOT_NEST =
  /setting up uid map: Permission denied|No permissions to creat\w+ (?:a )?new namespace|Creating new namespace failed/;

export const NESTING_ADVICE =
  "The program could not start a sandbox of its own, because this one allows no namespaces inside it. Cordon's " +
  'confinement already covers it, so turn its own off: for Codex, add `--sandbox danger-full-access`. Do that only ' +
  'where `cordon doctor` shows that the file system is enforced.';

const isFixedText = ({ parts = [] }: Pick<Word, 'parts'>): boolean =>
  parts.every((part) =>
    part.type === 'DoubleQuoted' ? isFixedText(part) : ['Literal', 'SingleQuoted', 'AnsiCQuoted'].includes(part.type),
  );

/** The script's one command, if it is nothing but a program and fixed arguments. */
function soleCommand(script: string): (Command & { name: Word }) | undefined {
  const { commands, errors } = parse(script);
  const [statement] = commands;
  if (errors?.length || commands.length !== 1 || !statement || statement.background) return undefined;
  const { command } = statement;
  if (command.type !== 'Command' || !command.name || command.prefix.length) return undefined;
  return [command.name, ...command.suffix].every((word) => word.type === 'Word' && isFixedText(word))
    ? { ...command, name: command.name }
    : undefined;
}

function isWritable({ paths, policy }: PolicyShell, path: string): boolean {
  // All of a container's own file system is a safe root, and that is where its programs are.
  const roots = [paths.workspace, paths.temp, ...(paths.containerMounts ? [paths.home, ...paths.containerMounts] : [])];
  if (paths.workspaceIsRoot === false) roots.shift();
  return roots.some((root) => isWithin(root, path)) || (!paths.containerMounts && !policy.objection(path, 'write'));
}

/** A PATH of folders that commands cannot write, if `name` means the same installed program with it as without. */
async function unwritableSearchPath(
  policyShell: PolicyShell,
  state: SessionState,
  name: string,
): Promise<string | undefined> {
  const isPath = name.includes('/');
  if (isPath && !name.startsWith('/')) return undefined;
  const folders = (policyShell.shell.greeting.env.get('PATH') ?? '')
    .split(':')
    .filter((folder) => folder.startsWith('/'));
  const view = policyShell.shell.view(state);
  const programs = isPath ? [] : [name];
  const facts = await policyShell.ask({ paths: [...folders, ...(isPath ? [name] : [])], tracked: [], programs }, view);
  const isInstalled = (path: string | undefined): boolean => path !== undefined && !isWritable(policyShell, path);
  const isTrusted = (path: string): boolean =>
    [path, facts.paths.get(path)?.real, facts.paths.get(path)?.entry].every(isInstalled);
  const PATH = folders.filter(isTrusted).join(':');
  if (!PATH) return undefined;
  if (isPath) return isTrusted(name) ? PATH : undefined;
  const real = (await policyShell.ask({ paths: [], tracked: [], programs }, { ...view, env: { PATH } })).programs.get(
    name,
  );
  return isInstalled(real) && real === facts.programs.get(name) ? PATH : undefined;
}

/** Undefined unless the script is exactly one of the programs under `workers`. A near miss is explained in `notices`. */
export async function delegate(
  script: string,
  { workers, authorization, state }: { workers: WorkerGrants; authorization: Authorization; state: SessionState },
  notices: string[],
): Promise<Delegation | undefined> {
  const { policyShell, judgement } = authorization;
  const sole = soleCommand(script);
  const command = sole && workers.has(posix.basename(sole.name.value)) ? sole : undefined;
  const run = judgement.explain().map(({ effect }) => /^run (\S+)/.exec(effect)?.[1] ?? '');
  const program = [command?.name.value ?? '', ...run]
    .map((path) => posix.basename(path))
    .find((name) => workers.has(name));
  const grant = program && workers.get(program);
  if (!grant) return undefined;
  const PATH = command && (await unwritableSearchPath(policyShell, state, command.name.value));
  if (!command || !PATH) {
    const why = command
      ? `this ${program} is missing, or lies in a folder that commands can write`
      : `the command is more than ${program} and fixed arguments. Use no list, pipe, redirect, variable or wrapper`;
    notices.push(`The variables of workers.${program}.env were not given: ${why}.`);
    return undefined;
  }
  for (const name of grant.withheld)
    notices.push(`${name} was not given to ${program}: it holds Cordon's own key. Give the worker a key of its own.`);

  const { env: initial } = policyShell.shell.greeting;
  const restored = [...state.variables.keys()]
    .filter((name) => LOADS_CODE.test(name))
    .map((name) => (initial.has(name) ? `export ${name}=${quote(initial.get(name) ?? '')}` : `unset ${name}`));
  const granted = Object.entries({ ...grant.env, PATH }).map(([name, value]) => `export ${name}=${quote(value)}`);
  return {
    // The trap would write the shell's variables to a file.
    setup: `${['trap - EXIT', ...restored, ...granted].join('; ')}; `,
    command: `exec ${script.slice(command.pos, command.end)}`,
    secrets: Object.entries(grant.env).flatMap(([name, value]) => (isCredentialName(name, value) ? [value] : [])),
  };
}
