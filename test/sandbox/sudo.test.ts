import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { createTools } from '../../src/agent/tools/registry.ts';
import { describeWith } from '../support/needs.ts';
import { auditOf, sandboxIn } from '../support/sandbox.ts';
import { PASSWORD, startSshd } from '../support/sshd.ts';
import { world } from '../support/world.ts';

/** A remote account that may use sudo with its password. The sudoers file exists only in that server's mount namespace. */
async function remoteAdministrator(passwords, backend = {}) {
  const server = await startSshd();
  const w = world({
    config: {
      terminal: { backend: 'box' },
      backends: { box: { ...server.backend, ...backend } },
      approvals: { mode: 'manual' },
    },
  });
  const onApproval = vi.fn(async () => 'once');
  const onQuestion = vi.fn(async () => passwords.shift());
  const sandbox = await sandboxIn(w, { onApproval, onQuestion });
  const defaults = `Defaults timestampdir=${server.file('tickets')}, !syslog, !lecture, !fqdn, !pam_session, !admin_flag`;
  writeFileSync(server.file('sudoers'), `${defaults}\nremote ALL=(ALL) ALL\n`, { mode: 0o440 });
  const inside = (await sandbox.exec('sleep 600 & echo $!')).stdout.trim();
  const bind = (from, to) =>
    execFileSync('nsenter', ['--target', inside, '--mount', 'mount', '--bind', server.file(from), to]);
  bind('sudoers', '/etc/sudoers');
  bind('pam', '/etc/pam.d/sudo');
  return { server, w, sandbox, onApproval, onQuestion };
}

describeWith(['ssh', 'root', 'sudo'], 'sudo on a remote box', () => {
  test('the person is asked for the password once, and the command and the record never have it', async () => {
    const { w, sandbox, onQuestion } = await remoteAdministrator(['wrong', PASSWORD]);
    expect(await sandbox.exec('sudo id -u')).toMatchObject({ stdout: '0\n', exitCode: 0 });
    const { stdout } = await sandbox.exec('cat | sudo cat; echo "$(sudo id -u)"; set; env; ps -A -o args', {
      stdin: 'own input\n',
    });
    expect(stdout).toMatch(/^own input\n0\n/);
    expect(stdout + JSON.stringify(auditOf(w))).not.toContain('throwaway');
    expect(onQuestion).toHaveBeenCalledTimes(2);
  });

  test('under the guard, a typed sudo works unwatched, and one inside a script is explained', async () => {
    const { server, w, sandbox } = await remoteAdministrator([PASSWORD], { sandbox: 'guard' });
    expect(await sandbox.exec('sudo id -u')).toMatchObject({ stdout: '0\n', exitCode: 0 });
    expect(auditOf(w).at(-1)).toMatchObject({ traced: false, whyUntraced: 'it uses sudo' });
    await sandbox.writeFile(server.file('of-root'), 'text', { sudo: true });
    expect(statSync(server.file('of-root')).uid).toBe(0);

    await sandbox.writeFile('hidden.sh', 'sudo -n id -u 2>/dev/null; true');
    expect(await sandbox.exec('sh hidden.sh')).toMatchObject({
      stdout: '',
      notices: [expect.stringMatching(/^sudo could not gain its privileges.*sudo \.\/script/)],
    });
    expect(auditOf(w).at(-1).traced).toBe(true);

    execFileSync('install', ['-m', '4755', '/usr/bin/cat', server.file('show')]);
    chmodSync(server.file('of-root'), 0o600);
    const noticesOf = async (program) => (await sandbox.exec([program, server.file('of-root')])).notices;
    expect(await noticesOf(server.file('show'))).toEqual([expect.stringMatching(/^show could not gain/)]);
    expect(await noticesOf('cat')).toEqual([]);
  });

  test('a later command that was not approved for sudo has no ticket', async () => {
    const { sandbox } = await remoteAdministrator([PASSWORD]);
    await sandbox.writeFile('hidden.sh', 'exec sudo -n id -u');
    expect((await sandbox.exec('sudo true')).exitCode).toBe(0);
    expect(await sandbox.exec('sh hidden.sh')).toMatchObject({ stdout: '', exitCode: 1 });
  });

  test("a file of root's is edited after its diff is approved, and keeps its owner and mode", async () => {
    const { server, sandbox, onApproval } = await remoteAdministrator([PASSWORD]);
    mkdirSync(server.file('nginx'));
    const file = server.file('nginx/site.conf');
    writeFileSync(file, 'listen 80;\n', { mode: 0o640 });
    const edit = (old) => String(old).replace('80', '8080');
    await expect(sandbox.editFile(file, edit)).rejects.toMatchObject({ code: 'PERMISSION' });
    await sandbox.editFile(file, edit, { sudo: true });
    expect(onApproval.mock.lastCall[0].detail).toContain('-listen 80;\n+listen 8080;');
    expect(readFileSync(file, 'utf8')).toBe('listen 8080;\n');
    expect(statSync(file)).toMatchObject({ uid: 0, mode: 0o100640 });
  });

  test("the agent's file tools write, patch and read as root, each once approved", async () => {
    const { server, w, sandbox, onApproval } = await remoteAdministrator([PASSWORD]);
    mkdirSync(server.file('nginx'), { mode: 0o755 });
    const path = server.file('nginx/site.conf');
    const tools = createTools(sandbox);
    const results = [];
    const call = async (name, args) => results.push((await tools.call(name, { sudo: true, ...args })).result);

    await call('write_file', { path, content: 'listen 80;\n' });
    expect(onApproval.mock.lastCall[0].detail).toContain('+listen 80;');
    chmodSync(path, 0o600);
    await call('patch', { path, old_string: '80', new_string: '8080' });
    expect(onApproval.mock.lastCall[0].detail).toContain('-listen 80;\n+listen 8080;');
    await call('read_file', { path });
    expect(results.at(-1).content).toContain('listen 8080;');
    expect(statSync(path)).toMatchObject({ uid: 0, mode: 0o100600 });

    onApproval.mockResolvedValue('deny');
    await call('write_file', { path, content: 'refused' });
    expect([results.at(-1).status, readFileSync(path, 'utf8')]).toEqual(['blocked', 'listen 8080;\n']);
    expect(JSON.stringify([results, auditOf(w)])).not.toContain('throwaway');
  });
});
