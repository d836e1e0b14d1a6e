import { INERT_GIT } from '../../../src/base/host/git.ts';
import {
  type Child,
  type EntryKind,
  firstChange,
  type Machine,
  READ_LIMIT_BYTES,
  type Watched,
} from '../../../src/base/host/machine.ts';
import { quote } from '../../../src/base/text/quote.ts';
import type { RemoteShell } from './remote-shell.ts';

const IDENTITY = '%d:%i:%W';
const GIT_ENV = Object.entries(INERT_GIT.env).map((variable) => variable.join('='));

/** What `remoteMachine` needs defined in the shell. Tests come first because they start no process. */
export const FUNCTIONS = `
look() { [ -e "$1" ] && stat -L -c '%f %u %h ${IDENTITY}' "$1" && readlink -f "$1"; }
list() {
  for _path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -L "$_path" ]; then _kind=link
    elif [ -f "$_path" ]; then _kind=file
    elif [ -d "$_path" ]; then _kind=folder
    elif [ -e "$_path" ]; then _kind=other
    else continue; fi
    printf '%s/%s\\0' $_kind "\${_path##*/}"
  done
}`;

/** By the type bits of a mode. */
const KINDS: Record<number, EntryKind> = { 8: 'file', 4: 'folder', 12: 'socket' };

/** A Linux machine with GNU or BusyBox tools. */
export function remoteMachine(shell: RemoteShell): Machine {
  return {
    async look(path) {
      const answer = (await shell.ask(`look ${quote(path)}`)) ?? '';
      const [, mode = '', owner, hardLinks, identity, real] = /^(\w+) (\d+) (\d+) (\S+)\n(\/.*)\n$/s.exec(answer) ?? [];
      if (!real || !identity) return undefined;
      const kind = KINDS[Number.parseInt(mode, 16) >> 12] ?? 'other';
      return { real, kind, owner: Number(owner), hardLinks: Number(hardLinks), identity };
    },
    async list(folder) {
      const answer = (await shell.ask(`list ${quote(folder)}`)) ?? '';
      return [...answer.matchAll(/(\w+)\/([^\0/]+)\0/g)].map(([, kind, name]) => ({ kind, name }) as Child);
    },
    read: (path) => shell.ask(`[ -f ${quote(path)} ] && head -c ${READ_LIMIT_BYTES} ${quote(path)}`),
    git: (folder, args) =>
      shell.ask(`${GIT_ENV.join(' ')} git ${['-C', folder, ...INERT_GIT.args, ...args].map(quote).join(' ')}`),
  };
}

/** One round trip and one process, however many paths there are. */
export async function remoteChange(shell: RemoteShell, watched: Watched): Promise<string | undefined> {
  // The marker tells a line break in a name from the end of a line.
  const listed = await shell.ask(`stat -L -c '${IDENTITY} %n//' ${[...watched.keys()].map(quote).join(' ')}; :`);
  const now = new Map(
    [...(listed ?? '').matchAll(/(\S+) (.*?)\/\/\n/gs)].map(([, identity, path]) => [path, identity]),
  );
  return firstChange(watched, (path) => now.get(path));
}
