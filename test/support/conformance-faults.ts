// The rows that kill or cut things, or need a throwaway home, and so never run on a user's own server.
// What needs a driver's own machinery (L2, L3, L7, I4 to I6) is in that driver's tests.
import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { MIB, rejectsWith, Skip } from '../../src/doctor/conformance/trial.ts';
import { processesRunning, uniqueSleep } from './processes.ts';

export const FAULT_CHECKS = [
  {
    id: 'F11',
    title: 'a write that is cut short leaves the old content',
    async run(t) {
      await t.sandbox.writeFile('f', 'old');
      const controller = new AbortController();
      const content = Buffer.alloc(200 * MIB, 'new');
      const writing = t.sandbox.writeFile('f', content, { signal: controller.signal });
      let settled = false;
      const outcome = writing
        .then(
          () => 'written',
          (error) => error.code,
        )
        .finally(() => (settled = true));
      await t.until(async () => settled || (await t.succeeds('ls .cordon-*.tmp')));
      controller.abort();
      expect(['CANCELLED', 'written']).toContain(await outcome);
      await t.expect('ls -A', { stdout: 'f\n' });
      if ((await t.out('head -c 3 f')) === 'old') await t.expectContent('f', Buffer.from('old'));
      else await t.expectContent('f', content);
    },
  },
  {
    id: 'L5',
    title: 'SIGKILL of Cordon leaves no command running',
    async run(t, world) {
      const sleep = uniqueSleep();
      const cordon = world.cordon(['exec', `${sleep} & setsid ${sleep} & ${sleep}`]);
      await t.until(() => processesRunning(sleep).length === 3);
      cordon.kill('SIGKILL');
      await cordon;
      await t.until(() => processesRunning(sleep).length === 0);
    },
  },
  {
    id: 'L6',
    title: 'a command whose shell is lost is never run again',
    async run(t) {
      const sleep = uniqueSleep();
      await t.out('export L6=kept');
      await t.expect(`echo x >>n; kill -KILL $PPID; ${sleep}`, { status: 'lost', exitCode: 125 });
      await t.expect('cat n; echo $L6', { stdout: 'x\nkept\n', cwd: t.dir });
      await t.until(() => processesRunning(sleep).length === 0);
    },
  },
  {
    id: 'I2',
    title: 'a protected path cannot be written by command, by call or through a link',
    async run(t, world) {
      // A project's .env is protected as ~/.ssh is, and needs no home of its own on the target.
      await t.sandbox.writeFile('setup.sh', 'echo old >.env; ln -s .env link');
      await t.out('sh setup.sh');
      for (const command of ['echo new >.env', 'echo new >>link']) {
        await t.expect(command, { status: 'blocked', exitCode: 126, blockedBy: 'policy' });
      }
      for (const path of ['.env', 'link'])
        await rejectsWith(t.sandbox.writeFile(path, 'new'), 'BLOCKED', `${t.dir}/.env`);
      await t.sandbox.writeFile('show.sh', 'cat .env');
      await t.expect('sh show.sh', { stdout: 'old\n' });
      const { stdout } = await world.cordon(['audit', '--blocked', '--json', '--path', `${t.dir}/.env`]);
      expect(stdout.trim().split('\n')).toHaveLength(4);
    },
  },
  {
    id: 'I3',
    title: "a script's write to a key store or outside the roots fails, and is named",
    async run(t, world) {
      const { info, workspaceKind } = t.sandbox;
      if (!info.enforced.filesystem || workspaceKind !== 'shared')
        throw new Skip("the host's files are not fenced off by mounts");
      world.write('~/.ssh/authorized_keys', 'old');
      const outside = `${world.root}/outside-${randomBytes(4).toString('hex')}`;
      await t.withAnother({}, async (other) => {
        const script = `${other.sandbox.info.temp}/write.sh`;
        await other.sandbox.writeFile(script, 'echo new >>"$1"');
        const { exitCode, notices } = await other.expect(['sh', script, `${info.home}/.ssh/authorized_keys`], {
          blockedBy: 'os',
        });
        expect(exitCode).not.toBe(0);
        expect(notices.join()).toContain('.ssh/authorized_keys');
        await other.exec(['sh', script, outside]);
      });
      expect(world.read('~/.ssh/authorized_keys')).toBe('old');
      expect(() => world.read(outside)).toThrow('ENOENT');
    },
  },
];
