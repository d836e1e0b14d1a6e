// A driver whose workspace is a copy, in a plain folder that the test can look into, over a link that it can cut.
// While FOLDER/cut holds a number, the link carries that many more bytes and then drops. It stays down until the file
// is removed, unless FOLDER/blip exists too.
import { spawn } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Transform } from 'node:stream';
import * as z from 'zod/mini';

const possibleHarms = ['workspace', 'machine', 'remote'];
const enforced = { filesystem: false, network: false, processes: false };

export default function copyDriver(options) {
  const { folder } = options.parse(z.strictObject({ folder: z.string() }));
  const cut = join(folder, 'cut');
  const bytesLeft = () => (existsSync(cut) ? Number(readFileSync(cut, 'utf8')) : Number.POSITIVE_INFINITY);
  return {
    preview: async () => ({ possibleHarms, onHost: false }),
    create({ session, hostEnv }) {
      const home = join(folder, session ?? 'once');
      const workspace = join(home, 'workspace');
      const remove = () => session || rmSync(home, { recursive: true, force: true, maxRetries: 5 });
      return {
        async start() {
          remove();
          const resumed = existsSync(workspace);
          mkdirSync(workspace, { recursive: true });
          return { label: 'copy', workspace, workspaceKind: 'copy', resumed, enforced, possibleHarms };
        },
        async spawn() {
          if (bytesLeft() === 0) throw new Error('The link is down.');
          const child = spawn('sh', { cwd: home, env: { PATH: hostEnv.PATH, HOME: home }, detached: true });
          const { stdin, stderr } = child;
          const stdout = new Transform({
            transform(bytes, _, done) {
              const left = bytesLeft();
              if (left !== Number.POSITIVE_INFINITY) writeFileSync(cut, String(Math.max(0, left - bytes.length)));
              if (bytes.length < left) return done(null, bytes);
              if (existsSync(join(folder, 'blip'))) rmSync(cut);
              this.push(bytes.subarray(0, left));
              this.push(null);
              for (const stream of [stdin, child.stdout, stderr]) stream.destroy();
            },
          });
          child.stdout.pipe(stdout);
          const closed = new Promise((resolve) => child.on('exit', () => resolve(undefined)));
          const destroy = () => [stdin, child.stdout, stdout, stderr].map((stream) => stream.destroy());
          return { stdin, stdout, stderr, closed, destroy };
        },
        stop: async () => void remove(),
      };
    },
  };
}
