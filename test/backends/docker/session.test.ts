import { expect, test } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { world } from '../../support/world.ts';
import { dockerIn, LAB_IMAGE } from './harness.ts';

const sessionIn = (w, changes = {}) => dockerIn(w, { id: 'work', session: 'work', ...changes });

describeWith(['docker'], 'a named session', () => {
  test('is one container for all who open it at once, and outlives them', async () => {
    const w = world({ git: false });
    const docker = sessionIn(w);
    const users = await Promise.all([docker.start(), sessionIn(w).start(), sessionIn(w).start()]);
    for (const [index, { sh }] of users.entries()) await sh(`echo ${index} >>~/log`);
    for (const { backend } of users) await backend.stop();
    expect(await docker.containers()).toHaveLength(1);

    const { sh, target } = await docker.start();
    expect(target.resumed).toBe(true);
    expect((await sh('cat ~/log')).out).toBe('0\n1\n2\n');
    const [found] = await docker.configured.list(docker.request);
    expect(found).toMatchObject({ id: 'work', session: 'work', running: true });
    await found.remove();
    expect(await docker.containers()).toEqual([]);
  });

  test('stays awake for a detached command, stops when idle whatever else runs, and wakes with its files', async () => {
    const docker = sessionIn(world({ git: false }), { idleSeconds: 2 });
    const first = await docker.start();
    const detach = (command) => `setsid ${command} </dev/null >/dev/null 2>&1 &`;
    await first.sh(`${detach("env CORDON_JOB=1 sh -c 'sleep 4; echo done >~/job'")} ${detach('env -i sleep 999')}`);
    await first.backend.stop();
    await expect.poll(async () => (await docker.containers())[0].State, { timeout: 100_000 }).toBe('exited');

    const { sh, target } = await docker.start();
    expect(target.resumed).toBe(true);
    expect((await sh('cat ~/job')).out).toBe('done\n');
    expect(docker.notices).toEqual([]);
  });

  test('outlives a spell at its PID limit', async () => {
    const docker = sessionIn(world({ git: false }), { idleSeconds: 10, options: { pids: 32, image: LAB_IMAGE } });
    const { sh } = await docker.start();
    const { out } = await sh(`touch /dev/shm/since-start; python3 -c '
import threading, time
end = float("inf")
while time.time() < end:
    try: threading.Thread(target=time.sleep, args=[999], daemon=True).start()
    except RuntimeError: end = min(end, time.time() + 2.5)
print("was full")'; ls /dev/shm`);
    expect(out).toBe('was full\nsince-start\n');
  });

  test('keeps its files but not its old mounts when the policy changes, and refuses another image', async () => {
    const w = world({ git: false, files: { 'notes.txt': '' } });
    const first = await sessionIn(w).start();
    await first.sh('echo kept >~/own');
    await first.backend.stop();

    const stricter = () => sessionIn(w, { protect: { readOnly: [w.path('notes.txt')] } });
    const both = [stricter(), stricter()];
    for (const { sh } of await Promise.all(both.map((docker) => docker.start()))) {
      expect(await sh('cat ~/own; echo x >notes.txt')).toEqual({
        out: 'kept\n',
        err: expect.stringContaining('Read-only'),
      });
    }
    expect(both.flatMap(({ notices }) => notices)).toContainEqual(expect.stringContaining('rebuilt'));

    const other = sessionIn(w, { options: { image: LAB_IMAGE } });
    await expect(other.start()).rejects.toThrow(/another image.*`cordon stop work`/);
    expect(await other.containers()).toHaveLength(1);
    for (const found of await other.configured.list(other.request)) await found.remove();
    expect([await other.containers(), await other.images()]).toEqual([[], []]);
  });
});
