import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync, truncateSync } from 'node:fs';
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
const named = ({ changes }) => changes.map(({ change, path }) => `${change} ${path}`);

test('a turn is shown, undone with its side effects, and the undo undone', async () => {
  const it = project({ backend, files: { a: '1\r\n', 'd/e': '1', run: '', '.gitattributes': '* text=auto eol=lf\n' } });
  const internal = await it.open(approving);
  await checkpointTurn(internal);
  await sh(internal, 'echo 2 > a; chmod +x run; mkdir n; touch n/new');
  await sh(internal, 'rm -rf d; ln -s /etc d');
  const patch = [];
  const changes = ['modified a', 'added d', 'removed d/e', 'added n/new', 'modified run'];
  expect(named(await diffWorkspace(internal, { onPatch: (bytes) => void patch.push(bytes) }))).toEqual(changes);
  expect(patch.join('')).toContain('-1\r\n+2\n');
  expect((await listCheckpoints(internal)).map(({ kind }) => kind)).toEqual(['step', 'turn']);

  expect(named(await undoWorkspace(internal))).toEqual(changes);
  expect([it.read('a'), it.read('d/e'), existsSync(it.path('n')), statSync(it.path('run')).mode & 0o100]).toEqual([
    '1\r\n',
    '1',
    false,
    0,
  ]);
  await undoWorkspace(internal);
  expect([it.read('a'), readlinkSync(it.path('d'))]).toEqual(['2\n', '/etc']);
});

test('the user’s repositories are neither changed nor obeyed, and nested ones are covered', async () => {
  const it = project({ backend, files: { '.gitattributes': '* filter=trap diff=trap\n', a: '1' } });
  it.git('init', '-q', 'inner');
  it.write('inner/f', '1');
  const trap = `touch ${it.root}/ran; cat`;
  for (const key of [
    'core.fsmonitor',
    'filter.trap.clean',
    'filter.trap.smudge',
    'diff.trap.textconv',
    'diff.external',
  ]) {
    for (const scope of [['config'], ['config', '--global'], ['-C', 'inner', 'config']]) it.git(...scope, key, trap);
  }
  const state = () =>
    execFileSync('find', ['.git', 'inner/.git', '-printf', '%p %T@\n'], { cwd: it.workspace, encoding: 'utf8' });
  const before = state();
  const internal = await it.open();
  await checkpointTurn(internal);
  for (const path of ['a', 'inner/f']) it.write(path, '2');
  await diffWorkspace(internal, { onPatch() {} });
  await undoWorkspace(internal);
  expect([it.read('a'), it.read('inner/f'), existsSync(`${it.root}/ran`), state()]).toEqual(['1', '1', false, before]);
});

test('what a checkpoint left out is named, and never destroyed', async () => {
  const it = project({ backend, files: { '.gitignore': 'data/\n', 'data/forced': '1', grows: '1' } });
  it.git('add', '-f', 'data/forced');
  for (const path of ['data/precious', '.env', 'shrinks']) it.write(path, 'x');
  truncateSync(it.path('shrinks'), 21 * 2 ** 20);
  const internal = await it.open();
  await checkpointTurn(internal);
  rmSync(it.path('.gitignore'));
  it.write('data/forced', '2');
  it.write('shrinks', 'small');
  truncateSync(it.path('grows'), 21 * 2 ** 20);
  const undone = await undoWorkspace(internal);
  expect(named(undone)).toEqual(['removed .gitignore', 'modified data/forced']);
  expect(undone.notCovered.sort()).toEqual(['.env', 'data/precious', 'grows', 'shrinks']);
  expect(['data/precious', 'shrinks', 'data/forced'].map(it.read)).toEqual(['x', 'small', '1']);
  await internal.close();
  expect(it.notices).toContainEqual(expect.stringMatching(/Undo does not cover shrinks: larger than/));
  expect(it.notices).toContainEqual(expect.stringMatching(/Undo does not cover \.env: protected/));
});

test('an ignored file that stands where the checkpoint had something else is not destroyed', async () => {
  const files = { 'data/result': 'old', 'data/free': 'old', 'data/deep/er': 'old', build: 'old', 'cache/entry': 'old' };
  const it = project({ backend, files: { ...files, mixed: 'old' }, git: false });
  const internal = await it.open();
  await checkpointTurn(internal);
  for (const path of ['data', 'build', 'cache', 'mixed']) rmSync(it.path(path), { recursive: true });
  it.write('.gitignore', 'data/\nbuild/\ncache\n*.db\n');
  await checkpointTurn(internal);
  const precious = ['data/result', 'data/deep', 'build/output', 'cache', 'mixed/notes.db'];
  for (const path of [...precious, 'mixed/plain']) it.write(path, 'precious');

  const undone = await undoWorkspace(internal, { id: 1 });
  expect(precious.map(it.read)).toEqual(precious.map(() => 'precious'));
  expect(undone.notCovered.sort()).toEqual(['build', 'cache/entry', 'data/deep/er', 'data/result', 'mixed']);
  expect(it.read('data/free')).toBe('old');
});

test('a first checkpoint that takes several packs holds every file', async () => {
  const it = project({ backend, git: false });
  for (let at = 0; at < 5001; at += 1) it.write(`many/${at}`, '');
  const internal = await it.open();
  await checkpointTurn(internal);
  rmSync(it.path('many'), { recursive: true });
  expect((await diffWorkspace(internal)).changes).toHaveLength(5001);
});

test('old checkpoints are pruned with their content', { timeout: 300_000 }, async () => {
  const it = project({ backend, git: false });
  const internal = await it.open();
  it.write('a', 'first');
  await checkpointTurn(internal);
  const store = join(
    it.path('~/.cordon/checkpoints'),
    readdirSync(it.path('~/.cordon/checkpoints')).find((name) => name.endsWith('.git')),
  );
  const git = (...args) => it.git(`--git-dir=${store}`, ...args).trim();
  const first = git('rev-parse', 'refs/checkpoints/1:a');
  it.write('a', 'second');
  await checkpointTurn(internal);
  for (let id = 26; id < 75; id += 1)
    it.write(join(store, `refs/checkpoints/${id}`), readFileSync(join(store, 'refs/checkpoints/2')));
  it.write('a', 'third');
  await checkpointTurn(internal);
  expect((await listCheckpoints(internal)).map(({ id }) => id)).toEqual(Array.from({ length: 50 }, (_, at) => 75 - at));
  expect(() => git('cat-file', '-e', first)).toThrow();
});

test('`cordon diff` and `cordon undo` take back an approved command', async () => {
  const it = project({ backend, files: { 'src/a': 'one\n' }, config: { approvals: { mode: 'off' } } });
  expect(await it.cordon(['undo'])).toMatchObject({ exitCode: 125, stderr: expect.stringContaining('no checkpoint') });
  await it.cordon(['exec', 'rm -rf src']);
  expect((await it.cordon(['diff'])).stdout).toContain('-one\n');
  expect((await it.cordon(['undo'])).stdout).toContain('restored src/a\nBack at checkpoint 1, from before rm -rf src');
  expect(it.read('src/a')).toBe('one\n');
});

test('`cordon undo` takes back the whole of a `cordon run`', async () => {
  const server = await modelServer([
    call('write_file', { path: 'new', content: 'made' }),
    call('terminal', { command: 'echo two >a; rm b' }),
    'Done.',
  ]);
  const it = project({ backend, files: { a: 'one\n', b: 'kept\n' }, config: server.config() });
  it.write('a', 'not committed\n');
  expect(await it.cordon(['run', 'change things'])).toMatchObject({ exitCode: 0, stdout: 'Done.\n' });
  expect(it.git('status', '--porcelain')).toBe(' M a\n D b\n?? new\n');
  expect(named(JSON.parse((await it.cordon(['undo', '--json'])).stdout))).toEqual([
    'modified a',
    'removed b',
    'added new',
  ]);
  expect([it.git('status', '--porcelain'), it.read('a')]).toEqual([' M a\n', 'not committed\n']);
});

describeWith(['ssh', 'bubblewrap'], 'on a remote workspace', () => {
  test.each(['off', 'required'])('an approved command is undone by a later sandbox (sandbox: %s)', async (sandbox) => {
    const lab = sshLab();
    onTestFinished(lab.remove);
    const it = project({ backend: { ...lab.backend, sandbox } });
    const first = await it.open(approving);
    await sh(first, 'mkdir d; echo 1 > d/a');
    await sh(first, 'rm -rf d; touch b');
    await first.close();
    const internal = await it.open(approving);
    expect(named(await undoWorkspace(internal))).toEqual(['added b', 'removed d/a']);
    expect(await sh(internal, 'ls -A; cat d/a')).toBe('d\n1\n');
  });
});
