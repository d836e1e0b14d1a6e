// A watched process cannot gain privileges, so sudo and its like fail inside a script, with errors that blame other
// things. When a command looks as if it met that, the target is asked whether one of its programs is setuid and would
// have worked unwatched. Most sandboxes forbid it anyway, and then the watcher is not the cause.
import { posix } from 'node:path';
import type { Observed } from '../../audit/types.ts';
import { quote } from '../../base/text/quote.ts';
import type { ShellState } from '../../policy/types.ts';
import type { Shell } from '../../shell/shell.ts';

/** These do nothing without their privileges, so they have failed even if the script hid it. */
const ALWAYS_FAIL = new Set(['sudo', 'sudoedit', 'doas', 'su', 'pkexec']);
const SYMPTOM = /not permitted|permission denied|must be (root|set[ug]id|superuser)|effective [ug]id|privilege/i;
const MAX_NAMED = 3;

/** Builtins only, since it runs unwatched with the command's PATH. Root has nothing to gain. */
const FIND_SETUID = `
while read -r key value _; do case $key$value in NoNewPrivs:1 | Uid:0) exit ;; esac; done </proc/self/status
check() { cd "$1" && file=$(command -v -- "$2") && { [ -u "$file" ] || [ -g "$file" ]; } && echo "\${file##*/}"; }`;

type Ran = { programs: Observed['programs']; output: string; hasFailed: boolean; state: ShellState };

export async function explainSetuid(shell: Shell, { programs, output, hasFailed, state }: Ran): Promise<string[]> {
  const mayBeAny = hasFailed && SYMPTOM.test(output);
  const checks = programs
    .filter(({ argv: [name = ''] }) => mayBeAny || ALWAYS_FAIL.has(posix.basename(name)))
    .map(({ argv: [name = ''], cwd }) => `check ${quote(cwd)} ${quote(name)}`);
  if (!checks.length) return [];
  const script = [FIND_SETUID, `PATH=${quote(state.env.PATH ?? '')}`, ...new Set(checks)].join('\n');
  const { stdout } = await shell.script(script, { unwatched: true });
  const names = [...new Set(stdout.toString().split('\n').filter(Boolean))].slice(0, MAX_NAMED);
  return names.map(
    (name) =>
      `${name} could not gain its privileges, because the watcher sets no_new_privs. Put \`sudo\` in the command ` +
      'itself, as in `sudo ./script.sh`: once approved, that command runs unwatched.',
  );
}
