import { CordonError } from '../base/errors.ts';
import { quote } from '../base/text/quote.ts';
import type { FileCallOptions } from '../shell/files.ts';
import type { Shell } from '../shell/shell.ts';
import type { KeptFiles } from './keep.ts';

const NO_FILE = 70;

/** Keeps a file that only the target can read: a sandbox could swap a path that the host opened for it. */
export function keepFromTarget(
  keptFiles: KeptFiles,
  { shell, path, maxBytes }: { shell: Shell; path: string; maxBytes: number },
  { sudo, signal, prelude }: FileCallOptions,
): Promise<string | undefined> {
  const script = `it=${quote(path)}
    [ -f "$it" ] && [ ! -L "$it" ] || exit ${NO_FILE}
    head -c ${maxBytes + 1} <"$it" && { stat -c %a "$it" 2>/dev/null || stat -f %Lp "$it" 2>/dev/null || echo 600; } >&2`;
  return keptFiles.keepFrom(path, async (onBytes) => {
    let size = 0;
    const { code, stderr } = await shell.script(sudo ? `sudo -n sh -c ${quote(script)}` : script, {
      signal,
      prelude,
      timeoutMs: Number.POSITIVE_INFINITY,
      onStdout(bytes) {
        size += bytes.length;
        if (size <= maxBytes) onBytes(bytes);
      },
    });
    if (code === NO_FILE) return undefined;
    if (size > maxBytes) throw new CordonError('TOO_LARGE', 'it is larger than `checkpoints.max_size`');
    const mode = /([0-7]+)\s*$/.exec(stderr)?.[1];
    if (code === 0 && mode) return Number.parseInt(mode, 8);
    const cause = stderr.split(': ').at(-1) || `the target's tools ended with ${code}`;
    throw new CordonError(/denied|not permitted/i.test(stderr) ? 'PERMISSION' : 'IO', cause);
  });
}
