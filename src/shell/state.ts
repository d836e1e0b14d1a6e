import { quote } from '../base/text/quote.ts';
import { parseExports } from './exports.ts';

/** What commands have made of the shell: the folder, and the variables set or (null) unset since it started. */
export type SessionState = { cwd: string; variables: ReadonlyMap<string, string | null> };

/** Linux cannot start any program while a variable is longer than this. */
const MAX_VALUE = 128 * 1024 - 512;
const READ_ONLY_IN_BASH = new Set(['UID', 'EUID', 'PPID', 'BASH_VERSINFO']);

function assignment([name, value]: [string, string | null]): string {
  if (READ_ONLY_IN_BASH.has(name)) return `export ${name}`;
  return value === null ? `unset ${name}` : `export ${name}=${quote(value)}`;
}

/** Shell text that enters the state, and fails if its folder is gone. */
export function setupFor({ cwd, variables }: SessionState): string {
  // `cd` sets OLDPWD, which must be the one that the last command left. Unsetting it makes bash stop exporting it.
  const steps = ['unset OLDPWD', 'export OLDPWD', ...[...variables].map(assignment)];
  return `cd ${quote(cwd)} && { ${steps.join('; ')}; }`;
}

export function environmentOf(base: ReadonlyMap<string, string>, { variables }: SessionState): Map<string, string> {
  const env = new Map(base);
  env.delete('OLDPWD');
  for (const [name, value] of variables) value === null ? env.delete(name) : env.set(name, value);
  return env;
}

export type StateChanges = { cwd: string | undefined; variables: Map<string, string | null>; tooLong: string[] };

/** What a command changed, given the state that it began in and the dump that it left. */
export function changesIn(
  dump: Buffer,
  base: ReadonlyMap<string, string>,
  began: SessionState,
): StateChanges | undefined {
  const after = parseExports(dump);
  if (after.cwd === undefined) return undefined;
  const before = environmentOf(base, began);
  const changes: StateChanges = {
    cwd: after.cwd === began.cwd ? undefined : after.cwd,
    variables: new Map(),
    tooLong: [],
  };
  for (const name of new Set([...before.keys(), ...after.env.keys()])) {
    const value = after.env.get(name);
    if (value === before.get(name)) continue;
    if (value && Buffer.byteLength(value) > MAX_VALUE) changes.tooLong.push(name);
    else changes.variables.set(name, value ?? null);
  }
  return changes;
}
