import { existsSync, readdirSync, statSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import local from '../../../backends/local/index.ts';
import { describeWith } from '../../support/needs.ts';
import { ordinaryWorld } from '../../support/ordinary-user.ts';
import { processesNaming, uniqueSleep } from '../../support/processes.ts';
import { drive } from '../shared/driving.ts';
import { driveAsUser } from '../shared/driving-as-user.ts';

describeWith(['bubblewrap'], 'confined, as an ordinary user', () => {
  test('commits under their own name, owns what is made (I8), and cannot undo a protection', async () => {
    const w = ordinaryWorld({ files: { 'web/.env': '', '~/.aws/credentials': '', '~/.cache/old': '' } });
    const { sh } = await driveAsUser('local', w);
    const work = ': >made && : >~/.cache/new && git add made && git commit -qm Made && id -u';
    expect(await sh(work, 1)).toEqual({ code: 0, out: `${w.uid}` });
    expect([statSync(w.path('made')).uid, w.git('log', '--format=%an')]).toEqual([w.uid, 'Test\n']);
    for (const script of ['echo >>web/.env', 'mv web old', 'chmod 700 ~/.aws', 'ls ~/.aws/', 'umount web/.env']) {
      expect({ script, failed: (await sh(script)).code !== 0 }).toEqual({ script, failed: true });
    }
  });

  test.each([
    { session: null, kept: undefined },
    { session: 'work', kept: ['tmp'] },
  ])(
    'after SIGKILL no process is left, and files only of a named session (L5): $session',
    async ({ session, kept }) => {
      const w = ordinaryWorld();
      const { sh, kill } = await driveAsUser('local', w, { session });
      const sleep = uniqueSleep();
      await sh('mkdir -p /tmp/a/b; chmod 0 /tmp/a');
      await sh(`env -i setsid ${sleep} >/dev/null 2>&1 &`, 1);
      await expect.poll(() => processesNaming(sleep)).not.toEqual([]);
      kill();
      await expect.poll(() => [...processesNaming(sleep), ...processesNaming(w.root)]).toEqual([]);
      const state = w.path('~/.cordon/sandboxes/test');
      expect(existsSync(state) ? readdirSync(state) : undefined).toEqual(kept);
      await w.run('chmod', ['-R', 'u+rwx', w.home]);
    },
  );
});

describeWith(['bubblewrap', 'root', 'ssh'], "root's files", () => {
  test("ssh accepts the system's included config", async () => {
    const w = ordinaryWorld({ files: { '../../includes/site.conf': 'Host site\n  Port 2222\n' } });
    const includes = w.path('../../includes');
    const mount = `chown -R 0:0 ${includes} && mount -n --bind ${includes} /etc/ssh/ssh_config.d && exec "$@"`;
    const run = (program, args, options) =>
      execa('unshare', ['--mount', 'sh', '-c', mount, 'sh', ...w.commandLine([program, ...args])], {
        ...options,
        reject: false,
      });
    const { sh } = await driveAsUser('local', { ...w, run });
    expect((await sh('ssh -G site | grep "^port "')).out).toContain('port 2222');
  });

  test("root is told that another user's workspace may refuse it", async () => {
    const w = ordinaryWorld();
    const state = { stateDir: `${process.env.HOME}/sandboxes/test`, cacheDir: `${process.env.HOME}/cache` };
    const { sh, notices } = await drive(local, w, state);
    expect((await sh('touch made')).out).toContain('Permission denied');
    expect(notices).toEqual([expect.stringContaining('Run Cordon as its owner')]);
  });
});
