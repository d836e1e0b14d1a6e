// Installs and builds whatever is missing or out of date, so that `npm start` and `npm test` work on a fresh clone.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ensureSqlite, lacksSqlitePackage, NODE_20_HOME, USES_NODE_API } from './sqlite.mjs';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const filesIn = (folder) =>
  (changedAt(folder) ? readdirSync(folder, { recursive: true }) : []).map((name) => join(folder, name));

async function succeeds(program, ...args) {
  // Stdin and stdout belong to the command that follows.
  const [status] = await once(spawn(program, args, { stdio: ['ignore', 2, 2] }), 'exit');
  return status === 0;
}

/**
 * Runs `npm ci` and, on Node 20, gets SQLite meanwhile, since compiling it takes longer than all the rest.
 * `npm ci` empties node_modules, so SQLite is moved in afterwards.
 */
async function install() {
  const staging = '.sqlite-node20';
  const [hasPackages, hasSqlite] = await Promise.all([
    // No dependency needs its install script, and an older npm would compile addons in spite of `allowScripts`.
    succeeds('npm', 'ci', '--include=dev', '--include=optional', '--ignore-scripts', '--no-audit', '--no-fund'),
    USES_NODE_API || succeeds(process.execPath, 'scripts/sqlite.mjs', staging),
  ]);
  // Copied, since node_modules may be a volume of its own.
  if (hasPackages && hasSqlite && changedAt(staging)) {
    cpSync(staging, NODE_20_HOME, { recursive: true, verbatimSymlinks: true });
  }
  rmSync(staging, { recursive: true, force: true });
  if (!hasPackages || !hasSqlite) process.exit(1);
}

if (!changedAt('node_modules/.package-lock.json') || lacksSqlitePackage()) {
  console.error('cordon: Installing dependencies. This happens once.');
  await install();
}
ensureSqlite({ say: console.error });

const builtAt = changedAt('dist/cordon.cjs');
const sources = ['package.json', ...['src', 'backends', 'policies', 'scripts'].flatMap(filesIn)];
if (sources.some((path) => changedAt(path) > builtAt)) {
  console.error('cordon: Building.');
  if (!(await succeeds(process.execPath, 'scripts/build.mjs'))) process.exit(1);
}
