// Loaded into the command with --require. Once the file KILL_AT_FILE exists, it counts the process's changes to files
// and the programs that it starts, and sends SIGKILL to its own process group at the count that the file holds.
// A timer would mostly miss the few milliseconds in which files are being replaced.
const fs = require('node:fs');
const childProcess = require('node:child_process');
const { syncBuiltinESMExports } = require('node:module');

const file = process.env.KILL_AT_FILE;
const CHANGES = ['rename', 'unlink', 'rm', 'rmdir', 'link', 'symlink', 'copyFile', 'chmod'];
let count = 0;

function watch(module, name) {
  const original = module[name];
  module[name] = function (...args) {
    if (fs.existsSync(file) && count++ >= Number(fs.readFileSync(file, 'utf8'))) process.kill(-process.pid, 'SIGKILL');
    return original.apply(this, args);
  };
}

for (const name of CHANGES) {
  watch(fs, `${name}Sync`);
  watch(fs.promises, name);
}
watch(childProcess, 'spawn');
syncBuiltinESMExports();
