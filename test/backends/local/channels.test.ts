import { createHash, randomBytes } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { buffer, text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import local from '../../../backends/local/index.ts';
import { describeWith } from '../../support/needs.ts';
import { processesNaming, uniqueSleep } from '../../support/processes.ts';
import { world } from '../../support/world.ts';
import { configure, drive, requestFor, shellOn } from '../shared/driving.ts';

const LEADS_SESSION = 'set -- $(cat /proc/$PPID/stat); [ "$1" = "$6" ] && echo leader';
const IGNORED_SIGNALS = "sed -n 's/^SigIgn:\\s*//p' /proc/self/status";

for (const sandbox of ['required', 'off']) {
  describeWith(sandbox === 'off' ? [] : ['bubblewrap'], `channels with sandbox: ${sandbox}`, () => {
    test.runIf(process.platform === 'linux')('each leads a session and ignores no signal', async () => {
      const { sh, another } = await drive(local, world(), { options: { sandbox } });
      for (const shell of [sh, await another()]) {
        expect((await shell(LEADS_SESSION)).out).toBe('leader');
        expect((await shell(IGNORED_SIGNALS)).out).toMatch(/^0+$/);
      }
    });

    test('killing one shell, with a child holding its pipes, closes it and no other', async () => {
      const { backend, channel, another } = await drive(local, world(), { options: { sandbox } });
      const [second, third] = [await backend.spawn(), await another()];
      for (const doomed of [channel, second]) {
        doomed.stdin.write('exec 7<&0; cat <&7 & kill -9 $$\n');
        await doomed.closed;
        doomed.destroy();
      }
      expect((await third('echo alive')).out).toBe('alive');
    });

    test('a later channel carries bytes both ways, with the streams apart, to their end', async () => {
      const { backend } = await drive(local, world(), { options: { sandbox } });
      const channel = await backend.spawn();
      const bytes = randomBytes(2_000_000);
      channel.stdin.write('echo go >&2; cat; exit\n');
      await new Promise((resolve) => channel.stderr.once('data', resolve));
      channel.stdin.end(bytes);
      const [out, errors] = await Promise.all([buffer(channel.stdout), text(channel.stderr)]);
      const digest = (data) => createHash('sha256').update(data).digest('hex');
      expect([digest(out), errors]).toEqual([digest(bytes), '']);
      await channel.closed;
    });

    test('commands get the environment less its credentials', async () => {
      const env = { EDITOR: 'ed', OPENAI_API_KEY: 'dummy-1', DB: 'postgres://u:dummy-2@db/x', SSH_AUTH_SOCK: '/dummy' };
      const w = world({ env });
      const { sh } = await drive(local, w, { options: { sandbox } });
      const { out } = await sh(sandbox === 'off' ? 'env' : 'env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline');
      expect(out).toContain('EDITOR=ed');
      expect(out).toContain(`HOME=${w.home}`);
      expect(out).not.toMatch(/dummy/);
    });

    test('stopping twice is harmless, and later use is a typed error', async () => {
      const { backend, channel } = await drive(local, world(), { options: { sandbox } });
      await backend.stop();
      await backend.stop();
      await channel.closed;
      await expect(backend.spawn()).rejects.toMatchObject({ code: 'CLOSED' });
    });
  });
}

describeWith(['bubblewrap'], 'one confined sandbox', () => {
  test('is shared by all its channels', async () => {
    const { sh, another } = await drive(local, world(), { network: 'none' });
    const identity = 'cat /tmp/note; readlink /proc/self/ns/pid /proc/self/ns/net /proc/self/ns/mnt';
    const first = await sh(`echo shared >/tmp/note; ${identity}`);
    expect(first.out).toMatch(/^shared\npid:/);
    const others = await Promise.all(Array.from({ length: 6 }, another));
    for (const other of others) expect(await other(identity)).toEqual(first);
  });

  test('leaves no process and no folder when it stops', async () => {
    const w = world();
    const { backend, sh, another, request } = await drive(local, w);
    const sleep = uniqueSleep();
    await another();
    await sh(`mkdir -p /tmp/a/b; chmod 0 /tmp/a; env -i setsid ${sleep} >/dev/null 2>&1 &`);
    await expect.poll(() => processesNaming(sleep)).not.toEqual([]);
    await backend.stop();
    expect(existsSync(request.stateDir)).toBe(false);
    await expect.poll(() => [...processesNaming(sleep), ...processesNaming(w.root)]).toEqual([]);
  });

  test('comes back with its files after its first process is killed', async () => {
    const { sh, channel, another, notices } = await drive(local, world());
    await sh('echo kept >/tmp/note');
    channel.stdin.write('grep -q cordon-init /proc/2/cmdline && kill -9 2\n');
    await channel.closed;
    expect((await (await another())('cat /tmp/note')).out).toBe('kept');
    expect(notices).toEqual([expect.stringContaining('a new one was started')]);
  });

  test('keeps /tmp for a named session, which two may use at once', async () => {
    const w = world();
    const first = await drive(local, w, { session: 'work' });
    await first.sh('echo kept >/tmp/note');
    const second = await drive(local, w, { session: 'work' });
    await first.backend.stop();
    expect([first.target.resumed, second.target.resumed]).toEqual([false, true]);
    expect((await (await second.another())('cat /tmp/note')).out).toBe('kept');
    await second.backend.stop();
    expect(readdirSync(second.request.stateDir)).toEqual(['tmp']);
  });

  test('leaves nothing when its start is cancelled', async () => {
    const w = world();
    const request = requestFor(w);
    const cancel = new AbortController();
    const starting = configure(local).create(request).start(cancel.signal);
    cancel.abort();
    await expect(starting).rejects.toMatchObject({ code: 'CANCELLED' });
    expect(existsSync(request.stateDir)).toBe(false);
    await expect.poll(() => processesNaming(w.root)).toEqual([]);
  });

  test('offers a way outside only under auto, with nothing demanding confinement', async () => {
    const w = world({ env: { SSH_AUTH_SOCK: '/agent' } });
    const { backend } = await drive(local, w);
    const outside = shellOn(await backend.spawnUnconfined());
    expect((await outside('echo $SSH_AUTH_SOCK >~/outside')).code).toBe(0);
    expect(w.read('~/outside')).toBe('/agent\n');
    for (const more of [{ options: { sandbox: 'required' } }, { requireSandbox: true }, { network: 'none' }]) {
      expect((await drive(local, world(), more)).backend.spawnUnconfined).toBeUndefined();
    }
  });
});
