// What a stand-in for a cloud provider runs commands in: real processes, with a disk of their own, their own process
// ids and no network. Only /usr and /etc of this machine are visible, read-only.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, lstatSync, mkdirSync, mkdtempSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';

/** For `describeWith`. */
export const MACHINE_NEEDS = ['bubblewrap', 'nsenter', 'setpriv'];

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const run = promisify(execFile);
const newFolder = () => mkdtempSync('/var/tmp/cordon-test-machine-');
const removeFolder = (path) => run('sh', ['-c', 'chmod -R u+rwx "$0" 2>/dev/null; rm -rf "$0"', path]);

const SYSTEM = ['/usr', '/etc', '/bin', '/sbin', '/lib', '/lib64']
  .filter((path) => existsSync(path))
  .flatMap((path) => ['--ro-bind', lstatSync(path).isSymbolicLink() ? join('/', readlinkSync(path)) : path, path]);

export class TestMachine {
  #disk = newFolder();
  #running = undefined;
  #home;
  #cwd;

  constructor({ home = '/root', cwd = home } = {}) {
    this.#home = home;
    this.#cwd = cwd;
  }

  get running() {
    return this.#running !== undefined;
  }

  /** Boots from its own disk as the last `stop` left it, or from a copy of `snapshot`. */
  async start(snapshot = undefined) {
    if (snapshot) {
      await removeFolder(this.#disk);
      await run('cp', ['-a', snapshot.path, this.#disk]);
    }
    for (const folder of [this.#home, this.#cwd, '/tmp', '/var/tmp'])
      mkdirSync(join(this.#disk, folder), { recursive: true });
    const isolation = [
      '--unshare-user',
      '--uid',
      '0',
      '--gid',
      '0',
      '--unshare-pid',
      '--unshare-net',
      '--cap-drop',
      'ALL',
    ];
    const mounts = ['--bind', this.#disk, '/', ...SYSTEM, '--proc', '/proc', '--dev', '/dev', '--chdir', '/'];
    const boot = ['--die-with-parent', '--info-fd', '3', 'sh', '-c', 'echo up; exec cat'];
    const bwrap = spawn('bwrap', [...isolation, ...mounts, ...boot], {
      env: { PATH },
      stdio: ['pipe', 'pipe', 'inherit', 'pipe'],
    });
    const exited = once(bwrap, 'exit');
    const failed = exited.then(() => Promise.reject(new Error('The test machine did not boot')));
    const [info] = await Promise.race([Promise.all([bwrap.stdio[3].toArray(), once(bwrap.stdout, 'data')]), failed]);
    this.#running = { init: JSON.parse(info.join(''))['child-pid'], exited, bwrap };
    return this;
  }

  /** A `ChildProcess` with three pipes. It ends when the machine stops. `signal(name)` reaches its process group. */
  spawn(argv, { env = {}, cwd = this.#cwd } = {}) {
    if (!this.#running) throw new Error('The test machine is not running');
    const enter = ['-t', String(this.#running.init), '-U', '-m', '-p', '-n', '-r', '-w', '--preserve-credentials'];
    const inside = ['setpriv', '--bounding-set=-all', '--inh-caps=-all', '--no-new-privs', 'env', '-C', cwd];
    const child = spawn('nsenter', [...enter, ...inside, ...argv], {
      env: { PATH, HOME: this.#home, ...env },
      detached: true,
    });
    child.stdin.on('error', () => {});
    const signal = (name) => {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, name);
    };
    return Object.assign(child, { signal });
  }

  /** Runs a program to its end. */
  async run(argv, { input = '', ...options } = {}) {
    const child = this.spawn(argv, options);
    child.stdin.end(input);
    const [stdout, stderr, [code]] = await Promise.all([
      child.stdout.toArray(),
      child.stderr.toArray(),
      once(child, 'exit'),
    ]);
    return { code: code ?? 137, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr) };
  }

  async writeFile(path, input) {
    const { code, stderr } = await this.run(['sh', '-c', 'mkdir -p "$0" && cat >"$1"', dirname(path), path], { input });
    if (code !== 0) throw new Error(String(stderr));
  }

  /** Undefined if there is no such file. */
  async readFile(path) {
    const { code, stdout } = await this.run(['cat', '--', path]);
    return code === 0 ? stdout : undefined;
  }

  /** Ends every process, and keeps the disk. */
  async stop() {
    const running = this.#running;
    this.#running = undefined;
    if (!running) return;
    if (running.bwrap.exitCode === null) process.kill(running.init, 'SIGKILL');
    await running.exited;
  }

  /** A copy of the disk, which outlives the machine. The caller removes it. */
  async snapshot() {
    const path = newFolder();
    await run('cp', ['-aT', this.#disk, path]);
    return { path, remove: () => removeFolder(path) };
  }

  /** Stops it and wipes its disk. A later `start` boots an empty one. */
  async remove() {
    await this.stop();
    await removeFolder(this.#disk);
  }
}
