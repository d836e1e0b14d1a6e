import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { modelServer } from '../../support/model-server.ts';
import { describeWith } from '../../support/needs.ts';
import { auditOf, sandboxIn } from '../../support/sandbox.ts';
import { startSshd } from '../../support/sshd.ts';
import { world } from '../../support/world.ts';

async function remoteBox(backend, config = {}) {
  const server = await startSshd();
  const backends = { box: { ...server.backend, ...backend } };
  const w = world({ config: { terminal: { backend: 'box' }, backends, approvals: { mode: 'off' }, ...config } });
  /** In a file, out of the policy's sight. */
  const run = (sandbox, script) => {
    writeFileSync(server.file('s.sh'), script);
    return sandbox.exec(['sh', server.file('s.sh')]);
  };
  return { server, w, run, remote: (name) => join(server.home, name) };
}

/** The login shell then takes the machine for one of another kind. */
function pretendToBe(system, { remote }) {
  mkdirSync(remote('bin'));
  writeFileSync(remote('bin/uname'), `#!/bin/sh\necho ${system}\n`, { mode: 0o755 });
  writeFileSync(remote('.bashrc'), 'PATH=~/bin:$PATH\n');
}

describeWith(['ssh', 'root'], 'sandbox: guard', () => {
  test.each([
    { setting: 'guard', backend: { sandbox: 'guard' }, config: { audit: { trace: false } } },
    { setting: 'audit.trace', backend: {}, config: { audit: { trace: true } } },
  ])('with $setting, protected paths are refused and the rest is writable', async ({ backend, config }) => {
    const { server, w, run, remote } = await remoteBox(backend, config);
    execFileSync('install', ['-d', '-m', '777', remote('.ssh'), server.file('srv')]);
    const sandbox = await sandboxIn(w);
    const result = await run(sandbox, `echo k 2>&- >>~/.ssh/authorized_keys; echo x >${server.file('srv/a')}`);
    const subject = remote('.ssh/authorized_keys');
    expect(result).toMatchObject({ exitCode: 0, notices: [expect.stringContaining(subject)] });
    expect([existsSync(subject), existsSync(server.file('srv/a'))]).toEqual([false, true]);
    expect(auditOf(w).at(-1)).toMatchObject({
      traced: true,
      enforced: { filesystem: false },
      stopped: [{ subject, byWatcher: true }],
    });
  });

  test('the copy cannot be replaced by a command, and one that has changed is sent again', async () => {
    const { w, run, remote } = await remoteBox({ sandbox: 'guard' });
    const sandbox = await sandboxIn(w);
    const copy = remote(`.cache/cordon/${readdirSync(remote('.cache/cordon'))[0]}`);
    const sent = readFileSync(copy);
    const attempts = [
      `chmod 700 ${copy}`,
      `rm -f ${copy}`,
      `mv -f other ${copy}`,
      `ln -sf other ${copy}`,
      'mv .cache/cordon aside',
      'mv .cache aside',
    ];
    const script = `echo other >other\n${attempts.map((it) => `${it} && echo '${it}'`).join('\n')}`;
    expect((await run(sandbox, script)).stdout).toBe('');
    expect(readFileSync(copy).equals(sent)).toBe(true);
    expect(await run(sandbox, 'mkdir -p .cache/a && mv .cache/a .cache/b')).toMatchObject({ exitCode: 0 });
    await sandbox.close();

    execFileSync('install', ['-m', '755', '/bin/true', copy]);
    await sandboxIn(w);
    expect(readFileSync(copy).equals(sent)).toBe(true);
  });

  const doctor = async ({ w }) => (await w.cordon(['doctor'])).stdout;
  /** A bubblewrap that the box does not let its users run. */
  const withoutBubblewrap = async (box) => {
    const sandbox = await sandboxIn(box.w);
    const inside = (await sandbox.exec('sleep 600 & echo $!')).stdout.trim();
    execFileSync('nsenter', ['--target', inside, '--mount', 'mount', '--bind', '/bin/false', '/usr/bin/bwrap']);
  };

  test('doctor says whether commands are watched, and it and setup recommend the strongest mode', async () => {
    const box = await remoteBox({});
    expect(await doctor(box)).toMatch(/not watched, because they are not confined.*supports is `sandbox: required`/s);
    await withoutBubblewrap(box);
    const { url } = await modelServer(() => 'ready');
    const { stderr } = await box.w.cordon(['setup', '--yes', '--model', 'scripted', '--base-url', url]);
    expect(stderr).toMatch(/supports is `sandbox: guard`.*`sandbox: required` does not work.*Set it in backends.box/s);
  });

  test('doctor names the cause where neither mode works', async () => {
    const box = await remoteBox({ sandbox: 'guard' });
    await withoutBubblewrap(box);
    expect(await doctor(box)).toMatch(/ok +backend +Commands are watched.*ok +backend +The strongest.*guard/s);
    pretendToBe('FreeBSD amd64', box);
    expect(await doctor(box)).toMatch(/neither mode.*`sandbox: guard` does not work there: .*only on Linux/s);
  });

  test('refuses to open where the watcher cannot run', async () => {
    const box = await remoteBox({ sandbox: 'guard' });
    pretendToBe('FreeBSD amd64', box);
    await expect(sandboxIn(box.w)).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringMatching(/sandbox: guard.*only on Linux/),
    });
  });
});
