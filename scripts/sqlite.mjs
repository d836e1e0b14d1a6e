// Gives this Node a SQLite that loads, with the least work. src/base/store/sqlite.ts says why there are two.
//
// better-sqlite3 13 holds its binaries, so a recent Node needs nothing here. It is an optional dependency, which npm
// leaves out on Node 20. An older Node gets version 12 in a folder of its own. That is no dependency of Cordon's,
// because npm would then run its install script on every Node: a silent compile of minutes when the download fails.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const USES_NODE_API = Number(process.versions.napi) >= 10;

const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const NODE_20_HOME = join(ROOT, 'node_modules/.sqlite-node20');
/** `node scripts/sqlite.mjs FOLDER` installs version 12 there instead. */
const elsewhere = process.argv[1] === fileURLToPath(import.meta.url) ? resolve(process.argv[2]) : undefined;
const HOME = USES_NODE_API ? ROOT : (elsewhere ?? NODE_20_HOME);
const DOWNLOAD_LIMIT_MS = 20_000;
/** Settings of the npm that runs this script, which would send the inner one elsewhere. */
const NOT_INHERITED = /^npm_config_(global|location|(local_)?prefix|workspaces?|package_lock|allow_scripts)$/i;

const versionIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).version;

/** Where the better-sqlite3 for this Node is, if it is installed. */
export function sqliteFolder() {
  // Not `resolve`, which remembers that a package was missing.
  return createRequire(join(HOME, 'package.json'))
    .resolve.paths('better-sqlite3')
    .filter((modules) => USES_NODE_API || modules.startsWith(ROOT))
    .map((modules) => join(modules, 'better-sqlite3'))
    .find(
      (folder) => existsSync(join(folder, 'package.json')) && versionIn(folder).startsWith('12.') !== USES_NODE_API,
    );
}

/** Whether npm has yet to install it, as after a move from Node 20 to a later one. */
export const lacksSqlitePackage = () => USES_NODE_API && !sqliteFolder();

function run(program, args, { env, ...options } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    stdio: ['ignore', 'pipe', 'pipe'],
    encoding: 'utf8',
    maxBuffer: Number.POSITIVE_INFINITY,
    env: { ...env, ...Object.fromEntries(inherited) },
    ...options,
  });
  return { ok: status === 0, output: error?.message ?? stdout + stderr };
}

function fail(message, output = '') {
  console.error(`${output}cordon: ${message}`);
  process.exit(1);
}

/** In a process of its own, which a bad binary can crash. */
const loads = (folder) => run(process.execPath, ['-e', 'require(process.argv[1])(":memory:").close()', folder]).ok;

/** The package without its binary, which is enough to build Cordon. */
export function fetchSqlite({ say }) {
  if (lacksSqlitePackage()) {
    fail(
      `better-sqlite3 is not installed for Node ${process.versions.node}. ` +
        'Install Cordon again with this Node, and do not omit optional dependencies.',
    );
  }
  if (USES_NODE_API) return sqliteFolder();
  say(`cordon: Fetching SQLite for Node ${process.versions.node}.`);
  mkdirSync(HOME, { recursive: true });
  copyFileSync(join(ROOT, 'scripts/sqlite-node20/package.json'), join(HOME, 'package.json'));
  // Kept under another name, since some versions of npm pack no package-lock.json.
  copyFileSync(join(ROOT, 'scripts/sqlite-node20/lock.json'), join(HOME, 'package-lock.json'));
  const { ok, output } = run('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: HOME });
  if (!ok) fail('npm could not fetch better-sqlite3, for the reason above.', output);
  return sqliteFolder();
}

function download(folder) {
  const installer = join(HOME, 'node_modules/prebuild-install/bin.js');
  return run(process.execPath, [installer], { cwd: folder, timeout: DOWNLOAD_LIMIT_MS }).ok && loads(folder);
}

function compile(folder) {
  // The package's own -O3 takes several times as long. The user's settings win over these.
  const env = { CFLAGS: '-Og', CXXFLAGS: '-O0', JOBS: 'max' };
  // Otherwise node-gyp downloads the headers that came with Node, which fails where only a package mirror is in reach.
  const nodeFolder = dirname(dirname(process.execPath));
  if (existsSync(join(nodeFolder, 'include/node/node.h'))) env.npm_config_nodedir = nodeFolder;
  const { ok, output } = run('npm', ['run', 'build-release'], { cwd: folder, env });
  if (ok && loads(folder)) return;
  const orUpgrade = USES_NODE_API ? '' : ' Or use Node 22.14 or later, for which SQLite comes prebuilt.';
  fail(
    "SQLite did not compile, for the reason above. It needs Python, make, a C++ compiler and Node's headers: " +
      `install what is missing, and try again.${orUpgrade}`,
    output,
  );
}

/** Says nothing when there is nothing to do. Exits with a message when it cannot be done. */
export function ensureSqlite({ say }) {
  const present = sqliteFolder();
  if (present && loads(present)) return;
  const folder = fetchSqlite({ say });
  if (!USES_NODE_API && download(folder)) return;
  say('cordon: No prebuilt SQLite could be had for this Node and system. Compiling it, which takes under a minute.');
  compile(folder);
}

if (elsewhere) ensureSqlite({ say: console.error });
