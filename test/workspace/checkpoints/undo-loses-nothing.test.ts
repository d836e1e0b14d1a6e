import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import {
  checkpointTurn,
  diffWorkspace,
  listCheckpoints,
  undoWorkspace,
} from '../../../src/workspace/checkpoints/undo.ts';
import { call } from '../../support/agent-task.ts';
import { modelServer } from '../../support/model-server.ts';
import { describeWith } from '../../support/needs.ts';
import { sshLab } from '../../support/ssh-lab.ts';
import { project, sh } from '../copying.ts';

const backend = { type: 'local', sandbox: 'off' };
const approving = { onApproval: async () => 'once' };
const MIB = 2 ** 20;

async function opened({ checkpoints = {}, ...options } = {}) {
  const it = project({ backend, git: false, ...options, config: { checkpoints } });
  const folder = it.path('~/.cordon/checkpoints');
  const internal = await it.open(approving);
  return {
    ...it,
    internal,
    store: () =>
      join(
        folder,
        fs.readdirSync(folder).find((name) => name.endsWith('.git')),
      ),
    ids: async () => (await listCheckpoints(internal)).map(({ id }) => id),
    has: (path) => fs.existsSync(it.path(path)),
    modeOf: (path) => (fs.statSync(it.path(path)).mode & 0o777).toString(8),
  };
}

test('a turn’s checkpoint outlives its steps', async () => {
  const folders = ['d1', 'd2', 'd3', 'd4'];
  const it = await opened({ checkpoints: { keep: 2 }, files: Object.fromEntries(folders.map((d) => [`${d}/f`, d])) });
  await checkpointTurn(it.internal);
  for (const folder of folders) await sh(it.internal, `rm -rf ${folder}`);
  expect(await it.ids()).toEqual([4, 3, 1]);
  await undoWorkspace(it.internal);
  expect(folders.map((folder) => it.read(`${folder}/f`))).toEqual(folders);
});

test('an undo prunes nothing, and what it replaced is never pruned to meet a limit', async () => {
  const it = await opened({ checkpoints: { keep: 1 }, files: { a: 'first' } });
  await checkpointTurn(it.internal);
  fs.renameSync(join(it.store(), 'refs/checkpoints/1'), join(it.store(), 'refs/checkpoints/24'));
  it.write('a', 'mine');
  await undoWorkspace(it.internal, { id: 24 });
  expect([it.read('a'), await it.ids()]).toEqual(['first', [25, 24]]);
  await checkpointTurn(it.internal);
  expect(await it.ids()).toEqual([26, 25]);
  await undoWorkspace(it.internal, { id: 25 });
  expect(it.read('a')).toBe('mine');
});

test('the total size is limited: old checkpoints go, and files with no room are named', async () => {
  const it = await opened({ checkpoints: { max_size: '3m' }, files: { small: '1' } });
  it.write('huge', randomBytes(2 * MIB));
  const versions = [1, 2, 3, 4].map(() => randomBytes(MIB));
  for (const version of versions) {
    it.write('data', version);
    await checkpointTurn(it.internal);
    expect(Number.parseInt(execFileSync('du', ['-sk', it.store()]), 10)).toBeLessThanOrEqual(3 * 1024);
  }
  expect(await it.ids()).toEqual([4, 3]);
  await undoWorkspace(it.internal, { id: 3 });
  expect([fs.readFileSync(it.path('data')).equals(versions[2]), it.has('huge')]).toEqual([true, true]);
  await it.internal.close();
  expect(it.notices).toEqual([expect.stringMatching(/not cover huge: .*checkpoints\.max_size/)]);
});

test('an undo that was cut short is finished by the next, and then undone as a whole', async () => {
  const it = await opened({ files: { a: 'old', b: 'old', '.gitignore': 'none\n' } });
  await checkpointTurn(it.internal);
  for (const path of ['a', 'b', 'new', '.gitignore']) it.write(path, path === '.gitignore' ? '' : 'turn');
  // A git that gets half way: one file is back, and another is cut off.
  const real = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim();
  const halfWay = `case "$*" in *'read-tree -m -u'*) printf old >a; printf o >b; touch "$GIT_DIR/index.lock"; exit 1;; esac`;
  const tools = fs.mkdtempSync('/var/tmp/cordon-git-');
  onTestFinished(() => fs.rmSync(tools, { recursive: true }));
  fs.writeFileSync(join(tools, 'git'), `#!/bin/sh\n${halfWay}\nexec ${real} "$@"\n`, { mode: 0o755 });
  const failing = await it.open({ env: { ...it.env, PATH: `${tools}:${it.env.PATH}` } });
  await expect(undoWorkspace(failing)).rejects.toThrow(/not finished: \.gitignore, b, new/);
  it.write('a', 'edited meanwhile');

  expect((await undoWorkspace(it.internal)).checkpoint.id).toBe(1);
  expect([it.read('a'), it.read('b'), it.has('new')]).toEqual(['old', 'old', false]);
  await undoWorkspace(it.internal);
  expect(['a', 'b', 'new'].map(it.read)).toEqual(['turn', 'turn', 'turn']);
  await undoWorkspace(it.internal, { id: 3 });
  expect(it.read('a')).toBe('edited meanwhile');
});

test('an interrupted undo stops writing, and finishing it removes nothing that a whole one would leave', async () => {
  const many = Array.from({ length: 300 }, (_, index) => `many/${index}`);
  const it = await opened({ files: { notes: 'mine', ...Object.fromEntries(many.map((path) => [path, path])) } });
  await checkpointTurn(it.internal);
  fs.renameSync(it.path('notes'), it.path('notes2'));
  fs.rmSync(it.path('many'), { recursive: true });
  it.write('.gitignore', 'notes2\n');
  // It fires once the first batch is written.
  const controller = new AbortController();
  controller.signal.throwIfAborted = () => {
    if (it.has('many')) controller.abort();
    AbortSignal.prototype.throwIfAborted.call(controller.signal);
  };
  await expect(undoWorkspace(it.internal, { interruption: () => controller.signal })).rejects.toMatchObject({
    code: 'CANCELLED',
    message: expect.stringMatching(/not finished.*`cordon undo 1`/),
  });
  expect(['.gitignore', 'many', 'notes'].map(it.has)).toEqual([false, true, false]);
  it.write('meanwhile', 'mine too');

  expect((await undoWorkspace(it.internal)).omissions).toEqual([{ path: 'meanwhile', reason: 'not-begun' }]);
  expect(['notes', 'notes2', 'meanwhile', ...many].map(it.read)).toEqual(['mine', 'mine', 'mine too', ...many]);
  await undoWorkspace(it.internal);
  expect([it.has('notes'), it.has('many'), it.read('notes2')]).toEqual([false, false, 'mine']);
});

test('each file that is not covered has its one reason, and a missing one is named', async () => {
  const files = { '.gitignore': 'out\n', out: '1', '.env': 'A=1', big: 'x'.repeat(MIB + 1) };
  const it = await opened({ checkpoints: { max_file_size: '1m' }, files });
  await checkpointTurn(it.internal);
  fs.renameSync(it.path('big'), it.path('big2'));
  it.write('.gitignore', '');
  expect((await it.cordon(['undo'])).stdout.match(/^Undo .*/gm)).toEqual([
    'Undo cannot bring back big, now missing: at the checkpoint, larger than `checkpoints.max_file_size`.',
    'Undo does not cover big2: larger than `checkpoints.max_file_size`.',
    'Undo does not cover .env: protected, and not tracked by git.',
    'Undo does not cover out: at the checkpoint, ignored.',
  ]);
});

test('what is ignored is judged as it was at the turn, file by file', async () => {
  const it = await opened({ files: { '.gitignore': 'data/\n*.log\n', 'logs/a.log': 'log' } });
  await checkpointTurn(it.internal);
  it.write('data/run1.csv', 'mine');
  await checkpointTurn(it.internal);
  it.write('.gitignore', '');
  it.write('logs/new.js', 'turn');
  await undoWorkspace(it.internal);
  expect([it.read('data/run1.csv'), it.read('logs/a.log'), it.has('logs/new.js')]).toEqual(['mine', 'log', false]);
});

test('going back past the last turn needs a yes', async () => {
  const it = await opened({ files: { '.gitignore': 'out\n', a: 'first' } });
  await checkpointTurn(it.internal);
  it.write('a', 'my later work');
  await checkpointTurn(it.internal);
  it.write('out', 'built');
  const { exitCode, stderr } = await it.cordon(['undo']);
  expect([exitCode, it.read('a')]).toEqual([125, 'my later work']);
  expect(stderr).toMatch(/checkpoint 1, .* minute.* old.*\n.*`cordon undo 1`/);
  await undoWorkspace(it.internal, { confirm: async () => true });
  expect(it.read('a')).toBe('first');
});

test('modes come back, of files and of their folders', async () => {
  const it = await opened({ files: { edited: '1', 'private/gone': '1', opened: '1', plain: '1' } });
  const modes = { edited: '600', private: '700', 'private/gone': '640', opened: '600', plain: it.modeOf('plain') };
  for (const [path, mode] of Object.entries(modes)) fs.chmodSync(it.path(path), mode);
  await checkpointTurn(it.internal);
  await sh(it.internal, 'echo 2 >edited; echo 2 >plain; rm -r private; chmod 666 opened');
  await undoWorkspace(it.internal);
  expect(Object.keys(modes).map(it.modeOf)).toEqual(Object.values(modes));
  expect((await diffWorkspace(it.internal, { id: 1 })).changes).toEqual([]);
});

test('a nested repository comes back whole, and one that cannot is named beforehand', async () => {
  const it = await opened({ checkpoints: { max_size: '4m' }, files: { 'lib/f': '1', 'big/f': '1', 'linked/f': '1' } });
  for (const folder of ['lib', 'big']) it.git('init', '-q', folder);
  it.git('-C', 'lib', 'add', 'f');
  it.git('-C', 'lib', 'commit', '-qm', 'Never pushed');
  it.write('big/.git/pack', randomBytes(2 * MIB));
  it.write('linked/.git', 'gitdir: ../elsewhere\n');
  await checkpointTurn(it.internal);
  expect(it.notices).toEqual([expect.stringContaining('Removing big/.git would be beyond undo')]);
  await sh(it.internal, 'rm -rf lib linked');
  it.git(`--git-dir=${it.store()}`, 'prune');
  await undoWorkspace(it.internal);
  expect(it.git('-C', 'lib', 'log', '--format=%s')).toBe('Never pushed\n');
  expect([it.git('-C', 'lib', 'status', '--porcelain'), it.git('-C', 'lib', 'fsck')]).toEqual(['', '']);
  expect(it.read('linked/.git')).toBe('gitdir: ../elsewhere\n');
});

test('an approved command that is beyond undo is said to be', async () => {
  const it = await opened({ git: true, files: { '.gitignore': 'data/\n', 'data/a': '1', 'src/a': '1' } });
  await sh(it.internal, 'rm -rf src data .git');
  expect(it.notices).toEqual([expect.stringContaining('does to data, .git is beyond undo')]);
});

test('a file call keeps what it replaces, and undo restores it even if it is ignored or large', async () => {
  const files = { '.gitignore': 'data/\n', 'data/a': 'mine', 'data/b': 'mine too', large: 'x'.repeat(MIB + 1) };
  const it = await opened({ checkpoints: { max_file_size: '1m' }, files });
  fs.chmodSync(it.path('data/a'), 0o600);
  it.write('~/outside', 'far');
  await checkpointTurn(it.internal);
  await it.internal.writeFile('data/a', 'first');
  await it.internal.writeFile('data/a', 'second');
  await it.internal.removeFile('data/b');
  await it.internal.editFile('large', (old) => `y${old}`);
  await it.internal.writeFile('~/outside', 'changed');
  await undoWorkspace(it.internal);
  expect([it.read('data/a'), it.modeOf('data/a'), it.read('data/b')]).toEqual(['mine', '600', 'mine too']);
  expect(it.read('large')).toBe(files.large);
  await undoWorkspace(it.internal);
  expect([it.read('data/a'), it.has('data/b'), it.read('large')[0]]).toEqual(['second', false, 'y']);
  await it.internal.close();
  expect(it.read(/kept for 30 days at (.*)\.$/m.exec(it.notices.join('\n'))[1])).toBe('far');
});

test('a file that cannot be kept is not replaced', async () => {
  const it = await opened({ files: { a: 'mine' } });
  it.write('~/.cordon/kept', 'in the way');
  await expect(it.internal.writeFile('a', 'new')).rejects.toThrow('was left as it is');
  expect(it.read('a')).toBe('mine');
});

test('no checkpoint is taken for commands that only read', async () => {
  const reads = ['ls -la', 'cd . && cat a | wc -l', 'git status'].map((command) => call('terminal', { command }));
  const server = await modelServer([...reads, 'Read.', call('terminal', { command: 'ls >list' }), 'Written.']);
  const it = project({ backend, files: { a: '1' }, config: server.config() });
  expect(await it.cordon(['run', 'look'])).toMatchObject({ exitCode: 0 });
  expect(fs.existsSync(it.path('~/.cordon/checkpoints'))).toBe(false);
  await it.cordon(['run', 'write']);
  expect((await it.cordon(['undo'])).stdout).toContain('removed  list');
});

test('what may write is not taken for a read', async () => {
  const { internal } = await opened();
  const scripts = [
    './ls',
    'PATH=. ls',
    'sort -o a a',
    'find . -delete',
    'ls | xargs rm',
    '. ./a',
    'cat $(make)',
    '$X',
    'ls >$X',
  ];
  for (const script of scripts)
    expect((await internal.judge({ kind: 'command', script })).onlyReads, script).toBe(false);
});

test('a checkpoint as release 1 wrote it is restored, and files keep the modes that they have', async () => {
  const it = await opened({ files: { a: 'old', '.gitignore': 'data/\n' } });
  await checkpointTurn(it.internal);
  const git = (...args) => it.git(`--git-dir=${it.store()}`, ...args).trim();
  const message = ['-m', "turn an agent's turn", '-m', '["data/"]'];
  git('update-ref', 'refs/checkpoints/1', git('commit-tree', 'refs/checkpoints/1^{tree}', ...message));
  for (const path of ['a', '.gitignore', 'data/mine']) it.write(path, 'new');
  fs.chmodSync(it.path('a'), 0o600);
  await undoWorkspace(it.internal);
  expect([it.read('a'), it.modeOf('a'), it.read('data/mine')]).toEqual(['old', '600', 'new']);
});

describeWith(['bubblewrap'], 'on a copy', () => {
  test('a large file that a bring-back removed is restored', async () => {
    const it = await opened({
      backend: { type: 'copying-local' },
      checkpoints: { max_file_size: '1m' },
      files: { large: 'x'.repeat(MIB + 1) },
    });
    await checkpointTurn(it.internal);
    await sh(it.internal, 'gzip large');
    await undoWorkspace(it.internal);
    expect([it.read('large').length, it.has('large.gz')]).toEqual([MIB + 1, false]);
  });
});

describeWith(['ssh'], 'on a remote workspace', () => {
  test('modes, ignored files and repositories come back, and a read-only folder only delays it', async () => {
    const lab = sshLab();
    onTestFinished(lab.remove);
    const internal = await project({ backend: { ...lab.backend, sandbox: 'off' } }).open(approving);
    await sh(
      internal,
      'echo log >.gitignore; echo 1 >log; echo 1 >key; chmod 600 key; git init -q lib; mkdir d; touch d/a',
    );
    await checkpointTurn(internal);
    await internal.writeFile('log', '2\n');
    await sh(internal, 'rm -rf lib key; touch d/new; chmod 555 d');
    await expect(undoWorkspace(internal)).rejects.toThrow(/not finished: d\/new .*\n.*Permission denied/);
    await sh(internal, 'chmod 755 d');
    await undoWorkspace(internal);
    expect(await sh(internal, 'cat log; stat -c %a key; ls d; git -C lib rev-parse --git-dir')).toBe(
      '1\n600\na\n.git\n',
    );
  });
});
