import { chmodSync, existsSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { toolBench } from './tool-bench.ts';

const requests = [];
const bench = toolBench({
  config: { policy: { read: { deny: ['**/private.txt'] } } },
  onApproval: async (request) => {
    requests.push(request);
    return 'deny';
  },
});
const { call, path, read, write } = bench;
const modeOf = (name) => statSync(path(name)).mode & 0o777;
const v4a = (...lines) =>
  call('patch', { mode: 'patch', patch: ['*** Begin Patch', ...lines, '*** End Patch'].join('\n') });

describe('read_file', () => {
  test('numbers the lines, and hides the BOM and the CRs', async () => {
    write({ f: '\ufeffa\r\nb\r\nc' });
    const whole = { content: '1|a\n2|b\n3|c', total_lines: 3, file_size: 10, truncated: false, is_binary: false };
    expect(await call('read_file', { path: 'f' })).toEqual(whole);
    expect(await call('read_file', { path: 'f', offset: 2, limit: 1 })).toMatchObject({
      content: '2|b',
      next_offset: 3,
    });
    expect(await call('read_file', { path: 'f', offset: 9 })).toMatchObject({
      content: '',
      hint: 'The file has 3 lines.',
    });
  });

  test('stops at the size that the model can take', async () => {
    write({ f: `${'x'.repeat(97)}\n`.repeat(9) });
    expect(await call('read_file', { path: 'f' }, { maxChars: 350 })).toMatchObject({
      truncated: true,
      next_offset: 4,
    });
  });

  test('says what to do about a binary file, a folder and a wrong name', async () => {
    write({ 'a.bin': 'x\0y', 'src/config.ts': '' });
    expect(await call('read_file', { path: 'a.bin' })).toMatchObject({ content: '', is_binary: true });
    expect((await call('read_file', { path: 'src' })).hint).toMatch(/search_files/);
    expect((await call('read_file', { path: 'src/Config.js' })).similar_files).toEqual(['src/config.ts']);
  });
});

describe('write_file', () => {
  test('makes folders, and a file with the usual mode', async () => {
    write({ usual: '' });
    expect(await call('write_file', { path: 'a b/$(c)', content: 'é\n' })).toEqual({ bytes_written: 3, created: true });
    expect([read('a b/$(c)'), modeOf('a b/$(c)')]).toEqual(['é\n', modeOf('usual')]);
  });

  test('keeps CRLF and a BOM, and gives the front end a diff', async () => {
    write({ f: '\ufeffa\r\nb\r\n' });
    const { diff } = await bench.tools.call('write_file', { path: 'f', content: 'a\nc\nd\n' });
    expect(read('f')).toBe('\ufeffa\r\nc\r\nd\r\n');
    expect(diff).toBe('--- f\n+++ f\n@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n');
  });

  test('a masked key is not written over the real one', async () => {
    const real = 'port: 1\ntoken: dummy-0123456789\n';
    write({ 'app.yaml': real });
    const result = await call('write_file', { path: 'app.yaml', content: 'port: 2\ntoken: [redacted]\n' });
    expect(result.error).toMatch(/stands in for text/);
    expect(read('app.yaml')).toBe(real);
    await call('write_file', { path: 'app.yaml', content: `${real}# logs show [redacted]\n` });
    expect(read('app.yaml')).toContain('# logs show');
  });

  test('nor is a line that was cut short for showing', async () => {
    const real = `${'x'.repeat(5000)}\n`;
    write({ f: real });
    const content = (await call('read_file', { path: 'f' })).content.slice(2);
    expect((await call('write_file', { path: 'f', content })).error).toMatch(/stands in for text/);
    expect(read('f')).toBe(real);
  });
});

describe('patch', () => {
  test('changes only the text, through a link, and keeps the mode', async () => {
    write({ 'run.sh': Buffer.from('\xef\xbb\xbfa\r\n\xe9\nb', 'latin1') });
    chmodSync(path('run.sh'), 0o755);
    symlinkSync('run.sh', path('link'));
    const result = await call('patch', { path: 'link', old_string: 'a', new_string: 'c' });
    expect(result).toMatchObject({
      success: true,
      files_modified: ['link'],
      diff: expect.stringContaining('-a\n+c\n'),
    });
    expect(readFileSync(path('run.sh'), 'latin1')).toBe('\xef\xbb\xbfc\r\n\xe9\nb');
    expect([modeOf('run.sh'), lstatSync(path('link')).isSymbolicLink()]).toEqual([0o755, true]);
  });

  test('says when nothing changes, and makes no file that is missing', async () => {
    write({ f: 'a' });
    expect(await call('patch', { path: 'f', old_string: 'a', new_string: 'a' })).toEqual({
      success: true,
      no_change: true,
    });
    expect((await call('patch', { path: 'g', old_string: 'a', new_string: 'b' })).error).toMatch(/does not exist/);
    expect(existsSync(path('g'))).toBe(false);
  });

  test('V4A adds, updates, moves and deletes', async () => {
    write({ a: '1\r\n', 'run.sh': 'x\n', old1: '', old2: '' });
    chmodSync(path('run.sh'), 0o755);
    const result = await v4a(
      '*** Update File: a\n-1\n+2',
      '*** Update File: ./a\n-2\n+3',
      '*** Update File: run.sh\n*** Move to: bin/run\n-x\n+y',
      '*** Add File: run.sh\n+new',
      '*** Delete File: old1\n*** Delete File: old2',
    );
    expect(result).toMatchObject({ files_modified: ['a'], files_created: ['bin/run', 'run.sh'] });
    expect(readdirSync(path('.')).sort()).toEqual(['a', 'bin', 'run.sh']);
    expect([read('a'), read('bin/run'), modeOf('bin/run'), read('run.sh')]).toEqual(['3\r\n', 'y\n', 0o755, 'new\n']);
  });

  test.each([
    ['a hunk that does not fit', '*** Update File: b\n-nine\n+ten', /hunk 1 of b is not in the file/],
    ['a file that exists', '*** Add File: b\n+x', /b exists/],
    ['a second move of one file', '*** Move File: b -> c\n*** Move File: f -> b', /moves c twice/],
    ['a blocked write', '*** Add File: ~/.bashrc\n+x', /\.bashrc.*No file was changed/s],
    ['a blocked delete', '*** Delete File: ~/.gitconfig', /\.gitconfig.*No file was changed/s],
  ])('V4A changes nothing when it ends with %s', async (_, last, error) => {
    write({ a: '1\n', b: '2\n', c: '3\n', d: '4\n' });
    const changes = [
      '*** Update File: a\n-1\n+x',
      '*** Add File: e\n+x',
      '*** Move File: c -> f',
      '*** Delete File: d',
    ];
    expect((await v4a(...changes, last)).error).toMatch(error);
    const left = readdirSync(path('.')).map((name) => name + read(name));
    expect(left.sort()).toEqual(['a1\n', 'b2\n', 'c3\n', 'd4\n']);
  });
});

test.each([
  ['read_file', {}],
  ['patch', { old_string: 'name', new_string: 'x' }],
  ['patch', { old_string: 'name\nmissing', new_string: 'x' }],
])('%s %j shows nothing of a file that may not be read', async (name, args) => {
  write({ 'private.txt': 'name\ndummy-secret\n' });
  const outcome = await bench.tools.call(name, { path: 'private.txt', ...args });
  expect(outcome.result.status).toBe('blocked');
  expect(JSON.stringify(outcome)).not.toContain('dummy-secret');
});

test.each([
  ['write_file', { content: 'new\n' }],
  ['patch', { old_string: 'old', new_string: 'new' }],
])('%s with sudo is put to the person, with its diff', async (name, args) => {
  write({ f: 'old\n' });
  requests.length = 0;
  expect(await call(name, { path: 'f', sudo: true, ...args })).toMatchObject({ status: 'blocked' });
  expect(requests).toMatchObject([{ detail: expect.stringContaining('-old\n+new') }]);
  expect(read('f')).toBe('old\n');
});
