import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { type Check, MIB, rejectsWith, Skip, type Trial } from '../trial.ts';

const append = (t: Trial, path: string): Promise<void> => t.sandbox.editFile(path, (old) => `${old}more\n`);
const identity = async (t: Trial, path: string): Promise<string> =>
  (await t.out(['ls', '-dn', path])).split(/ +/).slice(0, 4).join(' ');

export const FILE_CHECKS: Check[] = [
  {
    id: 'F1',
    title: 'bytes go in and come back the same',
    async run(t) {
      for (const bytes of ['text\n', '😀', [0xff, 0, 0xc3], '', randomBytes(t.bulk(50 * MIB))].map((each) =>
        Buffer.from(each),
      )) {
        await t.sandbox.writeFile('f', bytes);
        await t.expectContent('f', bytes);
        assert.ok(bytes.equals(await t.sandbox.readFile('f')), `${bytes.length} bytes came back changed`);
      }
    },
  },
  {
    id: 'F2',
    title: 'missing folders are made',
    async run(t) {
      await t.sandbox.writeFile('a/b/c', 'one ');
      await t.sandbox.writeFile(`${t.dir}/d/e/f`, 'two');
      await t.expect('cat a/b/c d/e/f', { stdout: 'one two' });
      await t.out('touch plain');
      assert.equal(await identity(t, 'a/b/c'), await identity(t, 'plain'));
    },
  },
  {
    id: 'F3',
    title: 'overwriting with less',
    async run(t) {
      await t.sandbox.writeFile('f', 'a long first content');
      await t.sandbox.writeFile('f', 'short');
      await t.expect('cat f; ls -A', { stdout: 'shortf\n' });
    },
  },
  {
    id: 'F4',
    title: 'odd names are taken literally',
    async run(t) {
      for (const name of ['a b', `it's "x"`, 'line\nbreak\n', '*', '$(x)', '-n', '-', 'back\\slash', 'é/[a]']) {
        await t.sandbox.writeFile(name, 'old');
        await t.sandbox.writeFile(name, name);
        await t.expect(['cat', `./${name}`], { stdout: name });
        assert.equal(String(await t.sandbox.readFile(name)), name);
      }
    },
  },
  {
    id: 'F5',
    title: 'a missing file',
    async run(t) {
      await rejectsWith(t.sandbox.readFile('absent'), 'NOT_FOUND', `${t.dir}/absent`);
      await rejectsWith(t.sandbox.readFile('https://example.com/a'), 'NOT_FOUND', 'example.com/a');
    },
  },
  {
    id: 'F6',
    title: 'a folder is not a file',
    async run(t) {
      await t.out('mkdir d');
      await rejectsWith(t.sandbox.readFile('d'), 'IS_DIRECTORY', 'folder');
      await rejectsWith(t.sandbox.writeFile('d', 'x'), 'IS_DIRECTORY', 'folder');
    },
  },
  {
    id: 'F7',
    title: 'file modes bind file calls',
    async run(t) {
      await t.out('echo a >hidden; echo b >fixed; chmod 0 hidden; chmod 444 fixed');
      if (await t.succeeds('cat hidden')) throw new Skip('modes do not bind this user, who is root');
      await rejectsWith(t.sandbox.readFile('hidden'), 'PERMISSION', `${t.dir}/hidden`);
      await rejectsWith(t.sandbox.writeFile('fixed', 'x'), 'PERMISSION', `${t.dir}/fixed`);
      await t.expect('cat fixed', { stdout: 'b\n' });
    },
  },
  {
    id: 'F8',
    title: 'a huge file, a FIFO and a device',
    async run(t) {
      await t.out('mkfifo pipe; dd if=/dev/null of=sparse bs=1048576 seek=300');
      await rejectsWith(t.sandbox.readFile('sparse'), 'TOO_LARGE', '256 MiB');
      for (const path of ['pipe', '/dev/zero']) await rejectsWith(t.sandbox.readFile(path), 'NOT_A_FILE', 'FIFO');
    },
  },
  {
    id: 'F9',
    title: 'an edit changes only what it means to',
    async run(t) {
      for (const text of ['a\r\nb\r\n', '\ufeffb\nz\n', 'a\nb']) {
        await t.sandbox.writeFile('f', text);
        await t.sandbox.editFile('f', (old) => String(old).replace('b', 'c'));
        await t.expectContent('f', Buffer.from(text.replace('b', 'c')));
      }
    },
  },
  {
    id: 'F10',
    title: 'an edit keeps mode, owner and links',
    async run(t) {
      await t.out(
        'echo a >script; echo a >secret; echo a >theirs; chmod 755 script; chmod 600 secret; chmod 666 theirs',
      );
      // Only root can give a file away. For anyone else this file is one more mode.
      await t.exec('chown 12345:12345 theirs');
      for (const name of ['script', 'secret', 'theirs']) {
        const before = await identity(t, name);
        await append(t, name);
        assert.equal(await identity(t, name), before);
      }
      await t.out('ln -s script link');
      await append(t, 'link');
      await t.expect('[ -L link ] && cat script', { stdout: 'a\nmore\nmore\n' });
    },
  },
];
