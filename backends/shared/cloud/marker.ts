// A random word, kept both in the sandbox and on the host, by which a woken sandbox is known to be the same one.
import { randomBytes } from 'node:crypto';
import { basename, posix } from 'node:path';
import { CordonError } from '../../../src/base/errors.ts';
import { gitUserSection } from '../../../src/base/host/user-settings.ts';
import { quote } from '../../../src/base/text/quote.ts';
import type { SandboxRequest } from '../../contract.ts';

const FIND_HOME = '[ -d "$HOME" ] && [ -w "$HOME" ] || HOME=/var/tmp/cordon-home; file=$HOME/.cordon/sandbox';
const REPORT = 'printf "cordon-marker %s %s\\n" "$(cat "$file" 2>/dev/null)" "$HOME"';

export type Inspection = { marker: string; home: string; workspace: string };
type Run = (script: string) => Promise<string>;

export const newMarker = (): string => randomBytes(12).toString('hex');

/** Reads the sandbox's marker, which is empty if it has none. Given one, it first sets up a sandbox that has none. */
export async function inspect(run: Run, request: SandboxRequest, marker?: string): Promise<Inspection> {
  const folder = posix.join('workspace', basename(request.workspace));
  const setUp = marker === undefined ? '' : setUpScript(folder, marker, await gitUserSection(request));
  const said = await run(`exec 2>&1; ${FIND_HOME}; ${setUp}${REPORT}`);
  const [, found = '', home] = /^cordon-marker (\w*) (\/.*)$/m.exec(said) ?? [];
  if (home) return { marker: found, home, workspace: posix.join(home, folder) };
  throw new CordonError(
    'BACKEND_FAILED',
    `Cannot make a workspace in the sandbox: ${said.trim() || 'it gave no answer'}. Use an image with a POSIX shell.`,
  );
}

function setUpScript(folder: string, marker: string, gitConfig: string): string {
  return (
    `[ -s "$file" ] || { mkdir -p "$HOME/.cordon" "$HOME"/${quote(folder)} && ` +
    `printf '\\n%s' ${quote(gitConfig)} >>"$HOME/.gitconfig" && echo ${marker} >"$file"; } || exit; `
  );
}
