import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { denialsInOutput } from '../../../src/sandbox/observe/denials.ts';
import { describeWith } from '../../support/needs.ts';
import { auditOf, CONFINED, sandboxIn } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

test.each([
  ['s.sh: 1: cannot create /h/.ssh/k: Read-only file system', '/h/.ssh/k', 'write'],
  ['s.sh: line 1: /h/my files/k: Read-only file system', '/h/my files/k', 'write'],
  ["s.sh: line 1: can't create .env: Read-only file system", '.env', 'write'],
  ['bash: line 1: authorized_keys: Read-only file system', 'authorized_keys', 'write'],
  ['bash: line 1: b: Read-only file system', 'b', 'write'],
  ['touch: cannot touch ‘/opt/x’: Read-only file system', '/opt/x', 'write'],
  ["rm: cannot remove '.env': Device or resource busy", '.env', 'write'],
  ["OSError: [Errno 30] Read-only file system: '/h/.ssh/k'", '/h/.ssh/k', 'write'],
  ["Error: EROFS: read-only file system, open '/h/.ssh/k'", '/h/.ssh/k', 'write'],
  ['open /h/.kube/config: read-only file system', '/h/.kube/config', 'write'],
  ['error: could not lock config file /h/.gitconfig: Read-only file system', '/h/.gitconfig', 'write'],
  ['cat: /h/.netrc: Permission denied', '/h/.netrc', 'read'],
  ['Cannot read /h/.netrc: permission denied.', '/h/.netrc', 'read'],
])('reads %s', (line, path, access) => {
  expect(denialsInOutput(`before\n${line}\nafter`)).toContainEqual(expect.objectContaining({ path, access }));
});

test.each(['error: Read-only file system', 'bash: line 1: deploy: Permission denied'])('no path in %s', (line) => {
  expect(denialsInOutput(line)).toEqual([]);
});

const UNWATCHED = { ...CONFINED, audit: { trace: false } };
const HIDDEN = {
  '~/.ssh/authorized_keys': 'old',
  '.env': 'A=1',
  'quiet.sh': '{ echo x >> ~/.ssh/authorized_keys; rm .env; } 2>/dev/null; true',
};

describeWith(['bubblewrap'], 'what the system stops, with no watcher', () => {
  test("plain file permissions are not the policy's doing", async () => {
    const sandbox = await sandboxIn(world({ config: CONFINED }));
    const result = await sandbox.exec('touch a.txt; chmod 0 a.txt; cat a.txt');
    expect(result).toMatchObject({
      stderr: expect.stringContaining('Permission denied'),
      blockedBy: null,
      notices: [],
    });
  });

  test('a write from an interpreter is recorded with its path, as inferred', async () => {
    const w = world({
      config: UNWATCHED,
      files: { 'write.pl': 'open(my $f, ">", "../outside") or die "../outside: $!\\n"' },
    });
    expect(await (await sandboxIn(w)).exec('perl write.pl')).toMatchObject({ status: 'exited', blockedBy: 'os' });
    expect(auditOf(w, { blocked: true })).toMatchObject([
      { stopped: [{ subject: w.path('~/outside'), inferred: true }] },
    ]);
  });

  test.each([
    ['api', '.env'],
    ['~/.ssh', 'authorized_keys'],
  ])('after `cd %s`, a relative %s is named in that folder', async (folder, name) => {
    const files = { ...HIDDEN, 'api/.env': 'A=1', 'add.sh': `echo x >> ${name}` };
    const w = world({ config: UNWATCHED, files });
    await (await sandboxIn(w)).exec(`cd ${folder} && sh ~/project/add.sh`);
    expect(auditOf(w)).toMatchObject([{ stopped: [{ subject: w.path(`${folder}/${name}`) }] }]);
  });

  test('without tracing, a hidden error is not seen, and the entry says that it was untraced', async () => {
    const w = world({ config: UNWATCHED, files: HIDDEN });
    await (await sandboxIn(w)).exec('sh quiet.sh');
    expect(auditOf(w)).toMatchObject([{ traced: false, stopped: [] }]);
  });
});

describeWith(['bubblewrap', 'cc'], 'a write to a readable name in a key store that holds only secrets', () => {
  const RULES = {
    '~/.ssh/authorized_keys': 'write-ssh',
    '~/.ssh/config': 'write-ssh-config',
    '~/.ssh/config.d/work': 'write-ssh',
    '~/.aws/config': 'write-credentials',
  };

  test.each([false, true])('is recorded, with trace: %s', async (trace) => {
    const script = Object.keys(RULES).map((path) => `echo x >> ${path}`);
    const files = { '~/.ssh/id_ed25519': 'key', '~/.aws/credentials': 'key', 'add.sh': script.join('\n') };
    const w = world({ config: { ...CONFINED, audit: { trace } }, files });
    expect(await (await sandboxIn(w)).exec('sh add.sh')).toMatchObject({ blockedBy: 'os' });
    const [{ stopped }] = auditOf(w, { blocked: true });
    expect(stopped.map(({ subject, rule, access }) => [subject, rule, access]).sort()).toEqual(
      Object.entries(RULES)
        .map(([path, rule]) => [w.path(path), rule, 'write'])
        .sort(),
    );
    expect(Object.keys(RULES).filter((path) => existsSync(w.path(path)))).toEqual([]);
  });
});

describeWith(['bubblewrap', 'cc'], 'audit.trace', () => {
  test('names each path exactly, although the script hides its errors', async () => {
    const w = world({ config: { ...CONFINED, audit: { trace: true } }, files: HIDDEN });
    const sandbox = await sandboxIn(w);
    expect(await sandbox.exec('sh quiet.sh')).toMatchObject({ exitCode: 0, stderr: '', blockedBy: 'os' });
    const [{ traced, stopped }] = auditOf(w);
    expect(traced).toBe(true);
    expect(stopped.map(({ subject, inferred }) => [subject, inferred]).sort()).toEqual([
      [w.path('~/.ssh/authorized_keys'), false],
      [w.path('.env'), false],
    ]);
  });

  test('a traced command keeps its stdin, state, status, background children and timeout', async () => {
    const w = world({ config: { ...CONFINED, audit: { trace: true } } });
    const sandbox = await sandboxIn(w);
    const first = await sandbox.exec('cat; cd /tmp; export A=1; sleep 300 & exit 3', { stdin: 'in' });
    expect(first).toMatchObject({ stdout: 'in', exitCode: 3, cwd: '/tmp', blockedBy: null });
    expect((await sandbox.exec('sleep 300', { timeoutMs: 200 })).status).toBe('timed_out');
    expect((await sandbox.exec(`echo $A # ${'long '.repeat(2000)}`)).stdout).toBe('1\n');
  });
});

describeWith(['bubblewrap', 'curl'], 'a connection that is refused between commands', () => {
  test.each(['the next command', 'closing'])('gets an entry of its own at %s', async (moment) => {
    const w = world({ config: { ...CONFINED, policy: { network: ['listed.invalid'] } } });
    const sandbox = await sandboxIn(w);
    await sandbox.exec('(until [ -e go ]; do sleep 0.02; done; curl -s http://unlisted.invalid; touch tried) &');
    w.write('go', '');
    await expect.poll(() => existsSync(w.path('tried'))).toBe(true);
    if (moment === 'closing') await sandbox.close();
    else
      expect(await sandbox.exec('true')).toMatchObject({
        blockedBy: null,
        notices: [expect.stringContaining('unlisted')],
      });
    expect(auditOf(w, { blocked: true })).toMatchObject([
      { tool: 'background', hosts: [expect.stringContaining('unlisted.invalid')] },
    ]);
  });
});
