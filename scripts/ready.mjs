// Installs and builds whatever is missing or out of date, so that `npm start` and `npm test` work on a fresh clone.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ensureSqlite, lacksSqlitePackage } from './sqlite.mjs';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const filesIn = (folder) =>
  (changedAt(folder) ? readdirSync(folder, { recursive: true }) : []).map((name) => join(folder, name));

function run(program, ...args) {
  // Stdin and stdout belong to the command that follows.
  const { status } = spawnSync(program, args, { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

if (!changedAt('node_modules/.package-lock.json') || lacksSqlitePackage()) {
  console.error('cordon: Installing dependencies. This happens once.');
  // No dependency needs its install script, and an older npm would compile addons in spite of `allowScripts`.
  run('npm', 'ci', '--include=dev', '--include=optional', '--ignore-scripts', '--no-audit', '--no-fund');
}
ensureSqlite({ say: console.error });

const builtAt = changedAt('dist/cordon.cjs');
const sources = ['package.json', ...['src', 'backends', 'policies', 'scripts'].flatMap(filesIn)];
if (sources.some((path) => changedAt(path) > builtAt)) {
  console.error('cordon: Building.');
  run(process.execPath, 'scripts/build.mjs');
}
