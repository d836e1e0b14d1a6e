// A tarball is installed where there may be no compiler, so it must carry the watcher for every architecture.
// This follows `prepare`, and is not `prepack`, since that runs before the build.
import { existsSync } from 'node:fs';
import { TRIPLES } from './native.mjs';

const isPacking = ['pack', 'publish'].includes(process.env.npm_command);
for (const [architecture, triple] of isPacking ? Object.entries(TRIPLES) : []) {
  if (existsSync(`dist/native/cordon-watcher-${architecture}`)) continue;
  console.error(
    `cordon: A tarball needs the watcher for ${architecture}, which was not built. ` +
      `Install ${triple}-gnu-gcc and its C library (docs/watcher-protocol.md names the packages), and pack again.`,
  );
  process.exitCode = 1;
}
