import { existsSync } from 'node:fs';
import { applyPatch } from 'diff';
import { expect, test, vi } from 'vitest';
import { openStore } from '../../src/base/store/store.ts';
import { describeWith } from '../support/needs.ts';
import { auditOf, CONFINED, sandboxIn, UNCONFINED } from '../support/sandbox.ts';
import { world } from '../support/world.ts';

const MANUAL = { approvals: { mode: 'manual' } };
const answering = (answer) => vi.fn(async () => answer);

test('a command is on record before it runs', async () => {
  const w = world({ config: UNCONFINED });
  const sandbox = await sandboxIn(w);
  let during;
  const { auditId } = await sandbox.exec('echo hi > a; cat a', {
    onOutput: () => {
      during = auditOf(w);
    },
  });
  expect(during).toMatchObject([{ id: auditId, status: 'unknown', writes: [w.path('a')] }]);
  expect(auditOf(w)).toMatchObject([{ status: 'exited', exitCode: 0, enforced: { filesystem: false } }]);
});

test('nothing runs when the record cannot be written', async () => {
  const w = world({ config: UNCONFINED });
  const sandbox = await sandboxIn(w);
  await sandbox.exec('true');
  const store = openStore(w.path('~/.cordon'));
  for (const table of store.db
    .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'audit%'")
    .pluck()
    .all()) {
    store.db.exec(`CREATE TRIGGER refuse_${table} BEFORE INSERT ON ${table} BEGIN SELECT RAISE(FAIL, 'refused'); END`);
  }
  store.close();
  await expect(sandbox.exec('touch ran')).rejects.toMatchObject({ code: 'STORE' });
  await expect(sandbox.writeFile('ran', '')).rejects.toMatchObject({ code: 'STORE' });
  expect(existsSync(w.path('ran'))).toBe(false);
});

test('a command is judged in the folder and with the variables that earlier ones left', async () => {
  const w = world({ config: UNCONFINED, files: { '~/.ssh/authorized_keys': 'old' } });
  const sandbox = await sandboxIn(w);
  await sandbox.exec('export KEYS=~/.ssh; cd ~/.ssh; export HOME=/tmp');
  for (const command of ['echo x >> authorized_keys', 'cd /; echo x >> $KEYS/authorized_keys']) {
    expect(await sandbox.exec(command)).toMatchObject({ status: 'blocked', exitCode: 126, blockedBy: 'policy' });
  }
  expect(w.read('~/.ssh/authorized_keys')).toBe('old');
});

test('a key store that is a link to elsewhere is protected there too', async () => {
  const w = world({
    config: UNCONFINED,
    files: { 'dotfiles/ssh/authorized_keys': 'old', 'link.sh': 'ln -s "$PWD/dotfiles/ssh" ~/.ssh' },
  });
  await w.cordon(['exec', 'sh link.sh']);
  const sandbox = await sandboxIn(w);
  expect((await sandbox.exec('echo x >> dotfiles/ssh/authorized_keys')).status).toBe('blocked');
});

test('with nobody to ask, ask means no', async () => {
  const w = world({ config: UNCONFINED, files: { 'src/a': '' } });
  const result = await (await sandboxIn(w)).exec('rm -r src');
  expect(result).toMatchObject({ status: 'blocked', blockedBy: 'approval', verdict: { decision: 'ask' } });
  expect(existsSync(w.path('src/a'))).toBe(true);
});

test('cancelling a call that waits for approval runs nothing', async () => {
  const w = world({ config: { ...UNCONFINED, ...MANUAL }, files: { 'src/a': '' } });
  const controller = new AbortController();
  const sandbox = await sandboxIn(w, { onApproval: () => new Promise(() => controller.abort()) });
  expect(await sandbox.exec('rm -r src', { signal: controller.signal })).toMatchObject({
    status: 'cancelled',
    exitCode: 130,
  });
  expect(existsSync(w.path('src/a'))).toBe(true);
  expect(auditOf(w)).toMatchObject([{ status: 'cancelled', exitCode: 130, blockedBy: 'approval' }]);
  expect((await w.cordon(['audit'])).stdout).not.toContain('1 command ran');
});

test('a file call that is cancelled while it waits for approval says so', async () => {
  const w = world({ config: { ...UNCONFINED, ...MANUAL } });
  const controller = new AbortController();
  const sandbox = await sandboxIn(w, { onApproval: () => new Promise(() => controller.abort()) });
  await expect(sandbox.writeFile('~/a', '', { signal: controller.signal })).rejects.toMatchObject({
    code: 'CANCELLED',
  });
});

test('a write to a name that ends in a slash makes no file', async () => {
  const w = world({ config: UNCONFINED });
  await expect((await sandboxIn(w)).writeFile('notes/', 'a')).rejects.toMatchObject({ code: 'IS_DIRECTORY' });
  expect(existsSync(w.path('notes'))).toBe(false);
});

test("a credential in a call's variables stays out of the record", async () => {
  const w = world({ config: UNCONFINED });
  const sandbox = await sandboxIn(w);
  await sandbox.exec('touch "$API_TOKEN.log" "$STAGE"', { env: { API_TOKEN: 'plum-tree-4711', STAGE: 'production' } });
  expect(JSON.stringify(auditOf(w))).not.toContain('-tree-');
  expect(auditOf(w)[0].writes).toEqual([w.path('[redacted].log'), w.path('production')]);
});

test.each([
  { what: 'a new file', before: undefined },
  { what: 'a rewritten file', before: `top\n${'old\n'.repeat(1500)}end` },
  { what: 'lines added in the middle', before: 'top\nend' },
  { what: 'a file that ended in a newline', before: 'top\nend\n' },
])('the person is shown all of a write of thousands of lines: $what', async ({ before }) => {
  const w = world({ config: { ...UNCONFINED, ...MANUAL }, files: before ? { '~/notes': before } : {} });
  const onApproval = answering('once');
  const after = `top\n${Array.from({ length: 2500 }, (_, index) => `line ${index}\n`).join('')}end`;
  await (await sandboxIn(w, { onApproval })).writeFile('~/notes', after);
  expect(applyPatch(before ?? '', onApproval.mock.calls[0][0].detail)).toBe(after);
});

test('an edit that needs approval shows its diff, and is dropped if the file changes meanwhile', async () => {
  const w = world({ config: { ...UNCONFINED, ...MANUAL }, files: { '~/notes': 'one\n' } });
  const onApproval = answering('once');
  const sandbox = await sandboxIn(w, { onApproval });
  await sandbox.editFile('~/notes', (old) => `${old}two\n`);
  expect(onApproval.mock.calls[0][0].detail).toContain('+two');
  onApproval.mockImplementation(async () => w.write('~/notes', 'theirs\n') ?? 'once');
  await expect(sandbox.editFile('~/notes', (old) => `${old}three\n`)).rejects.toMatchObject({ code: 'CONFLICT' });
  expect(w.read('~/notes')).toBe('theirs\n');
});

test.each([
  { why: 'a NUL in a command', call: (sandbox) => sandbox.exec('echo \0') },
  { why: 'no program', call: (sandbox) => sandbox.exec([]) },
  { why: 'a name that is shell text', call: (sandbox) => sandbox.exec('true', { env: { 'A;touch x;B': '' } }) },
  { why: 'no command', call: (sandbox) => sandbox.exec() },
  { why: 'stdin that is a number', call: (sandbox) => sandbox.exec('cat', { stdin: 5 }) },
  { why: 'a folder that is a number', call: (sandbox) => sandbox.exec('pwd', { cwd: 5 }) },
  { why: 'a negative timeout', call: (sandbox) => sandbox.exec('true', { timeoutMs: -1 }) },
  { why: 'an empty path', call: (sandbox) => sandbox.readFile('') },
  { why: 'content that is neither text nor bytes', call: (sandbox) => sandbox.writeFile('a', {}) },
])('refuses $why', async ({ call }) => {
  await expect(call(await sandboxIn(world({ config: UNCONFINED })))).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
  });
});

describeWith(['bubblewrap'], 'leaving the confinement', () => {
  const WRITE = 'echo x > ~/outside';

  test('a person can allow it once, and sees the variables that would go along', async () => {
    const w = world({ config: MANUAL });
    const onApproval = answering('once');
    const sandbox = await sandboxIn(w, { onApproval });
    await sandbox.exec('export PATH=$PWD/bin:$PATH');
    expect((await sandbox.exec(WRITE)).exitCode).toBe(0);
    expect(onApproval.mock.calls).toMatchObject([
      [{ unconfined: true, detail: expect.stringContaining(`PATH=${w.path('bin')}`) }],
    ]);
    expect(w.read('~/outside')).toBe('x\n');
    expect(auditOf(w).at(-1)).toMatchObject({ approvedBy: 'user', enforced: { filesystem: false } });
  });

  test('mode off does not allow it', async () => {
    const w = world({ config: { approvals: { mode: 'off' } } });
    const sandbox = await sandboxIn(w);
    expect(await sandbox.exec(WRITE)).toMatchObject({ status: 'exited', blockedBy: 'os' });
    expect(await sandbox.exec(WRITE, { unconfined: { reason: 'please' } })).toMatchObject({ status: 'blocked' });
    await expect(sandbox.writeFile('~/outside', 'x')).rejects.toThrow(/safe_roots/);
    expect(existsSync(w.path('~/outside'))).toBe(false);
  });

  test('where a sandbox is required, nobody is asked in vain', async () => {
    const onApproval = answering('once');
    const sandbox = await sandboxIn(world({ config: { ...CONFINED, ...MANUAL } }), { onApproval });
    expect(await sandbox.exec(WRITE)).toMatchObject({ status: 'blocked', blockedBy: 'policy' });
    expect(await sandbox.exec('true', { unconfined: { reason: 'please' } })).toMatchObject({ status: 'blocked' });
    expect(onApproval).not.toHaveBeenCalled();
  });

  test('--unconfined answers for the write outside, and for nothing else', async () => {
    const w = world({ files: { 'src/a': '' } });
    const run = async (script) => (await w.cordon(['exec', '--unconfined', script], { detached: true })).exitCode;
    expect([await run(WRITE), await run('rm -r src'), await run('echo x > ~/.ssh/authorized_keys')]).toEqual([
      0, 126, 126,
    ]);
    expect(w.read('~/outside')).toBe('x\n');
  });
});

test('a skill kept in the workspace cannot be changed unasked', async () => {
  const w = world({ files: { 'skills/a/SKILL.md': 'old' } });
  w.configure({ ...UNCONFINED, skills: { external_dirs: [w.path('skills')] } });
  const sandbox = await sandboxIn(w);
  await expect(sandbox.writeFile('skills/a/SKILL.md', 'new')).rejects.toMatchObject({ code: 'BLOCKED' });
  expect((await sandbox.exec('cat skills/a/SKILL.md')).stdout).toBe('old');
});
