import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const ARCHITECTURES: Record<string, string> = { x86_64: 'x64', x64: 'x64', aarch64: 'arm64', arm64: 'arm64' };

/** The watcher for an architecture, as Node or `uname -m` names it, if this installation has one. */
export function watcherFileFor(architecture: string): string | undefined {
  const root = dirname(createRequire(import.meta.url).resolve('cordon/package.json'));
  const file = join(root, `dist/native/cordon-watcher-${ARCHITECTURES[architecture]}`);
  return existsSync(file) ? file : undefined;
}
