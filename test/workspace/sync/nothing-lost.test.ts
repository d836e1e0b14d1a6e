import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, readlinkSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import local from '../../../backends/local/index.ts';
import { copyPaths } from '../../../src/frontends/cli/commands/cp.ts';
import { registerDriver } from '../../../src/runtime/drivers.ts';
import { listOn } from '../../../src/sessions/find-sandboxes.ts';
import { SessionManager } from '../../../src/sessions/manager.ts';
import { stopSession } from '../../../src/sessions/sessions.ts';
import { syncWorkspace } from '../../../src/workspace/sync/attach.ts';
import { runScript } from '../../support/bare-driver.ts';
import { describeWith } from '../../support/needs.ts';
import { alwaysCopying, COPYING, project, sh } from '../copying.ts';

const OFF = { approvals: { mode: 'off' } };

const textOf = (it) => it.notices.join('\n');
/** The file at `path` in the folder that a notice names. */
const keptIn = (text, path) => join(/is kept for 30 days in (\S+)\./.exec(text)[1], path);
const savedIn = (text, path) => join(/Saved in (\S+)\./.exec(text)[1], path);
const read = (path) => readFileSync(path, 'utf8');

/** A backend whose archives go through `alter` on their way to the host. */
function withLink(alter) {
  const download = (backend) =>
    Object.assign(backend, {
      download: async (path) => alter(Buffer.from(await runScript(backend, `base64 ${path}`), 'base64')),
    });
  registerDriver('faulty', alwaysCopying(local, download));
  return { type: 'faulty' };
}

for (const { name, needs, backend } of COPYING) {
  describeWith(needs, `a copy on ${name}`, () => {
    test('keeps a file that became an ignored one, and the ignored one, and names what it cannot save', async () => {
      const it = project({ backend, config: OFF, files: { '.gitignore': '*.gz\n*.img\ncache\n' } });
      it.write('results.csv', 'a,b\n');
      const internal = await it.open();
      await sh(
        internal,
        'gzip results.csv; truncate -s 2G big.img; mkdir cache node_modules; touch cache/CACHEDIR.TAG',
      );
      await internal.close();
      const text = textOf(it);
      expect(text).toContain('The sandbox removed results.csv');
      expect(text).not.toContain('Brought back');
      expect(read(keptIn(text, 'results.csv'))).toBe('a,b\n');
      expect(String(execFileSync('gunzip', ['-c', savedIn(text, 'results.csv.gz')]))).toBe('a,b\n');
      expect(text).toMatch(/LOST with the sandbox.*: big\.img\./);
      expect(text).toContain('go with the sandbox: node_modules, cache.');
      expect(readdirSync(it.workspace)).toEqual(['.git', '.gitignore']);
    });
  });
}

describeWith(['docker'], 'a session', () => {
  test('saves, when it is stopped, the ignored files that were only named while it lasted', async () => {
    const it = project({ backend: COPYING[1].backend, config: OFF, files: { '.gitignore': 'out\n' } });
    const internal = await it.open({ session: 's' });
    try {
      await sh(internal, 'mkdir out; echo 1 >out/model');
      await internal.close();
      expect(it.notices).toEqual([expect.stringContaining('cordon cp --session s sandbox:out .')]);
    } finally {
      await stopSession('s', it.options, true);
    }
    expect(read(savedIn(textOf(it), 'out/model'))).toBe('1\n');
  });

  test('whose container has gone names the ignored files that went with it', async () => {
    const it = project({ backend: COPYING[1].backend, config: OFF, files: { '.gitignore': 'out\n' } });
    const internal = await it.open({ session: 's' });
    try {
      await sh(internal, 'echo 1 >out');
      await internal.close();
      await using kept = await SessionManager.open(it.options);
      for (const sandbox of await listOn(kept, it.options)) await sandbox.remove();
      await (await it.open({ session: 's' })).close();
    } finally {
      await stopSession('s', it.options, true);
    }
    expect(textOf(it)).toContain("went with the session's last sandbox: out.");
  });
});

describeWith(['bubblewrap'], 'bringing back', () => {
  test('a file past the limit fails the run, lets the others come, and removes nothing', async () => {
    const it = project({ config: OFF, files: { data: '1' } });
    const internal = await it.open();
    await sh(internal, 'mv data a-big; truncate -s 5G a-big; echo 2 >small');
    await expect(internal.close()).rejects.toThrow(
      /NOT ALL.*4 GiB.*missing \(a-big\).*data\. The sandbox removed it, but it stays/s,
    );
    expect(['data', 'small'].map(it.read)).toEqual(['1', '2\n']);
  });

  test('a cut link removes nothing, and the session’s next run finishes the move', async () => {
    let isCut = true;
    const backend = withLink((bytes) => {
      if (isCut) throw new Error('The link was cut');
      return new PassThrough().end(bytes);
    });
    const it = project({ backend, config: OFF, files: { 'data.bin': '1' } });
    onTestFinished(() => stopSession('s', it.options, true));
    const internal = await it.open({ session: 's' });
    await sh(internal, 'mkdir archive; mv data.bin archive');
    await expect(internal.close()).rejects.toThrow(/missing \(archive\/data.bin\) is still in the session/);
    expect(it.read('data.bin')).toBe('1');
    isCut = false;
    await (await it.open({ session: 's' })).close();
    expect([existsSync(it.path('data.bin')), it.read('archive/data.bin')]).toEqual([false, '1']);
  });

  test('the next sandbox finishes a return that was abandoned, and leaves one that is under way', async () => {
    // Unwatched, so that the script can make a file that is asked about on its way back.
    const it = project({ files: { a: '1' }, config: { audit: { trace: false } } });
    const [journals, atTheKill] = [it.path('~/.cordon/returning'), it.path('~/journals')];
    // The question comes once `a` is applied, and the journal is then as a kill would leave it.
    const onApproval = async () => {
      cpSync(journals, atTheKill, { recursive: true, filter: (path) => !path.endsWith('/lock') });
      await (await it.open()).close();
      return 'deny';
    };
    const internal = await it.open({ onApproval });
    await sh(internal, `echo 2 >a; echo 'echo x >.envrc' >/tmp/make; sh /tmp/make`);
    await internal.close();
    expect([textOf(it), readdirSync(journals)]).toEqual([expect.not.stringContaining('Finishing'), []]);

    cpSync(atTheKill, journals, { recursive: true });
    it.write('a', 'mine');
    it.configure({ terminal: { backend: 'local' } });
    await (await it.open({ onApproval: async () => 'once' })).close();
    expect(textOf(it)).toContain('Finishing a return from it that was cut short');
    expect([it.read('a'), it.read('.envrc'), readdirSync(journals)]).toEqual(['mine', 'x\n', []]);
    expect(readdirSync(it.workspace)).toEqual(['.envrc', '.git', 'a']);
  });

  test('a file of which no copy can be kept is neither removed nor replaced', async () => {
    const it = project({ config: OFF, files: { gone: '1', edit: '1' } });
    const internal = await it.open();
    it.write('~/.cordon/kept', 'not a folder');
    await sh(internal, 'rm gone; echo 2 >edit');
    const { refused } = await syncWorkspace(internal);
    expect(['gone', 'edit'].map(it.read)).toEqual(['1', '1']);
    expect(refused.map(({ savedAs }) => savedAs && read(savedAs))).toEqual([null, '2\n']);
  });

  test('an ignored file of the sandbox is saved before one of the host takes its place', async () => {
    const it = project({ config: OFF, files: { '.gitignore': '*.log\n' } });
    const internal = await it.open();
    await sh(internal, 'echo theirs >a.log');
    expect((await syncWorkspace(internal)).notices).toEqual([expect.stringContaining('being ignored by git: a.log')]);
    it.write('a.log', 'mine');
    it.git('add', '-f', 'a.log');
    const text = (await syncWorkspace(internal)).notices.join('\n');
    expect([read(savedIn(text, 'a.log')), await sh(internal, 'cat a.log')]).toEqual(['theirs\n', 'mine']);
  });

  test('stashes, branches, tags, and the commits of inner repositories can be had as the notices say', async () => {
    const it = project({ config: OFF, files: { a: '1' } });
    it.write('~/lib/f', '1');
    for (const step of ['init -q', 'add f', 'commit -qm Lib']) it.git('-C', it.path('~/lib'), ...step.split(' '));
    it.git('-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', it.path('~/lib'), 'sub');
    it.commit();
    const internal = await it.open();
    expect((await syncWorkspace(internal)).notices).toEqual([]);
    await sh(
      internal,
      `set -e; export GIT_AUTHOR_NAME=T GIT_AUTHOR_EMAIL=t@example.com GIT_COMMITTER_NAME=T GIT_COMMITTER_EMAIL=t@example.com
      echo older >a; git stash -q; echo newer >a; git stash -q
      git tag plain; git tag -m Note noted
      git checkout -qb side; git commit -q --allow-empty -m Side; git checkout -q main
      git -C sub commit -q --allow-empty -m InSub
      git init -q new; git -C new commit -q --allow-empty -m InNew`,
    );
    const text = (await syncWorkspace(internal)).notices.join('\n');
    for (const [, command] of text.matchAll(/To get them: (.*)/g)) {
      execFileSync('sh', ['-c', command], { cwd: it.workspace, env: it.env, stdio: 'pipe' });
    }
    const subject = (folder, name) => it.git('-C', folder, 'log', '-1', '--format=%s', name).trim();
    expect([subject('.', 'sandbox/side'), subject('sub', 'FETCH_HEAD'), subject('new', 'FETCH_HEAD')]).toEqual([
      'Side',
      'InSub',
      'InNew',
    ]);
    const stashes = /Newest first: (.*)\./.exec(text)[1].split(', ');
    expect(stashes.map((id) => it.git('show', `${id}:a`))).toEqual(['newer\n', 'older\n']);
    it.git('stash', 'apply', stashes[1]);
    expect([it.read('a'), it.git('tag', '-n')]).toEqual(['older\n', expect.stringMatching(/noted +Note/)]);
    expect(text).toMatch(/Set only in the sandbox.*tags\/plain at/);
    expect((await syncWorkspace(internal)).notices).toEqual([]);
    expect(await sh(internal, 'git for-each-ref refs/cordon-stashes; git stash list | wc -l')).toBe('2\n');
  });
});

test.each([
  ['in', '', 'sandbox:'],
  ['out', 'sandbox:', ''],
])('copying %s keeps and names each file and link that it replaces with other bytes', async (_, from, to) => {
  const files = { 'd/a': 'new', 'd/same': '1', 'd/link': 'new', 'there/a': 'old', 'there/same': '1' };
  const it = project({ backend: { type: 'local', sandbox: 'off' }, git: false, files });
  symlinkSync('same', it.path('there/link'));
  const [{ kept }] = await copyPaths([`${from}d/.`], `${to}there`, it.options);
  const folder = from ? join(kept, 'there') : kept;
  expect([readdirSync(folder), read(join(folder, 'a')), readlinkSync(join(folder, 'link'))]).toEqual([
    ['a', 'link'],
    'old',
    'same',
  ]);
  expect(textOf(it)).toContain(kept);
  expect(['there/a', 'there/link', 'there/same'].map(it.read)).toEqual(['new', 'new', '1']);
});

test('copying in a file where a folder is changes nothing', async () => {
  const files = { 'd/a': 'new', 'd/z': 'new', 'there/a': 'old', 'there/z/f': 'old' };
  const it = project({ backend: { type: 'local', sandbox: 'off' }, git: false, files });
  await expect(copyPaths(['d/.'], 'sandbox:there', it.options)).rejects.toThrow('there/z is in the way');
  expect(['there/a', 'there/z/f'].map(it.read)).toEqual(['old', 'old']);
});
