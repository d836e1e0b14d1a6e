import { realpathSync } from 'node:fs';
import { basename } from 'node:path';
import type { HostProxy } from '../../backends/contract.ts';

const FOLDER = '/run/cordon/relay';

function loadedLibraries(): string[] {
  // Otherwise the report waits for a reverse lookup of every open connection.
  const report = process.report as NodeJS.ProcessReport & { excludeNetwork?: boolean };
  const before = report.excludeNetwork;
  report.excludeNetwork = true;
  try {
    const { sharedObjects } = report.getReport() as { sharedObjects: string[] };
    return sharedObjects.filter(
      (path) => /^\/(.*\/)?[\w.+-]+\.so[.\d]*$/.test(path) && !path.includes('/node_modules/'),
    );
  } finally {
    report.excludeNetwork = before;
  }
}

/** The Node that runs Cordon, with its own loader and libraries, so that it runs in any Linux image. */
export function lendNode(): { files: ReturnType<HostProxy['relayFiles']>; command: string } {
  // Name service modules come and go with lookups, and a changed list would have a named session rebuilt.
  const libraries = loadedLibraries().filter((path) => !basename(path).startsWith('libnss_'));
  const byName = new Map([['node', process.execPath], ...libraries.map((path) => [basename(path), path] as const)]);
  const loader = [...byName.keys()].find((name) => /^ld(-|64\.|\.)/.test(name));
  return {
    files: [...byName].map(([name, path]) => ({ source: realpathSync(path), target: `${FOLDER}/${name}` })),
    command: `${loader ? `${FOLDER}/${loader} --library-path ${FOLDER} ` : ''}${FOLDER}/node`,
  };
}
