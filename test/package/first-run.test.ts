// The real install is in test/package/check. Here npm is a stand-in, to reach the cases that a machine has only one of.
import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { world } from '../support/world.ts';

const NODE_FOLDER = join(process.execPath, '../..');
const ownHeaders = existsSync(join(NODE_FOLDER, 'include/node/node.h')) ? NODE_FOLDER : '';
const inCheckout = (path) => new URL(`../../${path}`, import.meta.url);

/** Its better-sqlite3 loads once a file named `binary` is beside it. */
const NPM = `#!/bin/sh
echo "$* headers=$npm_config_nodedir global=$npm_config_global" >>"$HOME/calls"
if [ "$1" = run ]; then [ -z "$NO_COMPILER" ] && exec touch binary; echo 'make: not found' >&2; exit 1; fi
if [ -n "$SLOW_INSTALL" ] && [ -d scripts ]; then
  timeout 60 sh -c 'until grep -q build-release "$HOME/calls"; do sleep 0.05; done' || exit 1
fi
rm -rf node_modules && mkdir node_modules && touch node_modules/.package-lock.json
case $NAPI$PWD in 10*) version=13.2.0 ;; *sqlite-node20) version=12.9.0 ;; *) exit ;; esac
cd node_modules && mkdir better-sqlite3 prebuild-install
echo "{ \\"version\\": \\"$version\\" }" >better-sqlite3/package.json
echo 'fs = require("fs"); fs.statSync(__dirname + "/binary"); module.exports = () => ({ close() {} })' >better-sqlite3/index.js
echo 'process.env.PREBUILT ? require("fs").writeFileSync("binary", "") : process.exit(1)' >prebuild-install/bin.js
if [ "$NAPI$PREBUILT" = 10yes ]; then touch better-sqlite3/binary; fi
`;

function clone() {
  const w = world({ git: false, files: { 'package.json': '{}' } });
  cpSync(inCheckout('scripts'), w.path('scripts'), { recursive: true });
  w.write(
    'scripts/build.mjs',
    "import fs from 'node:fs'; fs.mkdirSync('dist'); fs.writeFileSync('dist/cordon.cjs', '');",
  );
  w.write('~/bin/npm', NPM, { mode: 0o755 });
  w.write('~/napi.cjs', "Object.defineProperty(process.versions, 'napi', { value: process.env.NAPI });");
  return async (settings, script = 'ready') => {
    w.write('~/calls', '');
    const env = { ...w.env, ...settings, PATH: `${w.path('~/bin')}:${w.env.PATH}` };
    const args = ['-r', w.path('~/napi.cjs'), w.path(`scripts/${script}.mjs`)];
    const { exitCode, stdout, stderr } = await execa(process.execPath, args, { env, extendEnv: false, reject: false });
    expect(stdout).toBe('');
    return { exitCode, stderr, calls: w.read('~/calls').split('\n').filter(Boolean) };
  };
}

test('the first run names each step, runs no install script, and the second says nothing', async () => {
  const start = clone();
  const { exitCode, stderr, calls } = await start({ NAPI: '9' });
  expect(exitCode).toBe(0);
  expect(stderr).toMatch(/Installing dependencies.*\n.*Fetching SQLite.*\n.*Compiling it.*\n.*Building/);
  expect(calls.toSorted()).toEqual([
    expect.stringMatching(/^ci .*--ignore-scripts/),
    expect.stringMatching(/^ci .*--ignore-scripts/),
    `run build-release headers=${ownHeaders} global=`,
  ]);
  expect(await start({ NAPI: '9' })).toEqual({ exitCode: 0, stderr: '', calls: [] });
});

test('on Node 20, SQLite compiles while npm ci runs, and only once', async () => {
  const { exitCode, calls } = await clone()({ NAPI: '9', SLOW_INSTALL: 'yes' });
  expect(exitCode).toBe(0);
  expect(calls.filter((call) => call.includes('build-release'))).toHaveLength(1);
});

test.each(['9', '10'])(
  'with Node-API %s, a prebuilt SQLite is used, and one is compiled where none loads',
  async (NAPI) => {
    const prebuilt = await clone()({ NAPI, PREBUILT: 'yes' });
    expect(prebuilt.exitCode).toBe(0);
    expect(prebuilt.calls.join()).not.toContain('build-release');
    const compiled = await clone()({ NAPI, npm_config_nodedir: '/opt/headers', npm_config_global: 'true' });
    expect(compiled.exitCode).toBe(0);
    expect(compiled.calls).toContain('run build-release headers=/opt/headers global=');
  },
);

test('a failed compile shows its cause and the way out, and the next run tries again', async () => {
  const start = clone();
  const { exitCode, stderr } = await start({ NAPI: '9', NO_COMPILER: 'yes' });
  expect(exitCode).toBe(1);
  expect(stderr).toMatch(/make: not found\n.*C\+\+ compiler.*Node 22\.14/);
  expect((await start({ NAPI: '9', PREBUILT: 'yes' })).exitCode).toBe(0);
});

test('after a move from Node 20 to a later one, a clone installs again, and the install script says to', async () => {
  const start = clone();
  await start({ NAPI: '9', PREBUILT: 'yes' });
  const later = { NAPI: '10', PREBUILT: 'yes' };
  expect(await start(later, 'postinstall')).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('Install Cordon again with this Node'),
  });
  expect(await start(later)).toMatchObject({ exitCode: 0, calls: [expect.stringMatching(/^ci /)] });
});

test.each(['package-lock.json', 'scripts/sqlite-node20/lock.json'])('%s names no registry', (path) => {
  expect(readFileSync(inCheckout(path), 'utf8')).not.toContain('"resolved"');
});
