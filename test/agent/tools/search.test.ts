import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { toolBench } from './tool-bench.ts';

const FILES = {
  '.gitignore': 'node_modules/\r\n*.log\r\n!keep.log\r\n',
  '.env': 'needle=dummy-secret\n',
  '.github/ci.yml': 'needle\n',
  'node_modules/x/index.js': 'needle\n',
  'debug.log': 'needle\n',
  'keep.log': 'needle\n',
  'src/.gitignore': '/made.ts\n',
  'src/made.ts': 'needle\n',
  'src/a.ts': 'one\nneedle 12\ntwo\nthree\nfour\nneedle 3\n',
  'src/odd:1: name-2-.py': 'Needle {} -x\r\n',
};

const ENGINES = {
  rg: { rg: 'rg' },
  'find and grep': { find: 'find', grep: 'grep' },
  busybox: { find: 'busybox', grep: 'busybox' },
};

for (const [name, programs] of Object.entries(ENGINES)) {
  describeWith(Object.values(programs), name, () => {
    const bench = toolBench();
    const search = (args) => bench.call('search_files', { path: bench.world.path('tree'), ...args });
    const short = (paths) => paths.map((path) => path.replace(`${bench.world.path('tree')}/`, ''));
    const filesWith = async (args) => short((await search({ output_mode: 'files_only', ...args })).files);

    beforeAll(async () => {
      const bin = `${bench.world.root}/bin`;
      mkdirSync(bin);
      for (const [link, program] of Object.entries(programs)) {
        symlinkSync(execFileSync('which', [program], { encoding: 'utf8' }).trim(), `${bin}/${link}`);
      }
      for (const [path, content] of Object.entries(FILES)) bench.world.write(`tree/${path}`, content);
      // Older versions of ripgrep take a byte order mark for part of the first rule.
      if (name !== 'rg') bench.world.write('tree/.gitignore', `\ufeff${FILES['.gitignore']}`);
      await bench.sandbox.exec(`export PATH=${bin}`);
      expect((await bench.sandbox.exec('echo $PATH')).stdout).toBe(`${bin}\n`);
    });

    test('honours .gitignore at each level, and looks in hidden folders', async () => {
      expect(await filesWith({ pattern: 'needle' })).toEqual(['.github/ci.yml', 'keep.log', 'src/a.ts']);
      expect(await filesWith({ pattern: 'needle', path: bench.world.path('tree/src') })).toEqual(['src/a.ts']);
    });

    test('searches an ignored folder or file that is named', async () => {
      for (const path of ['node_modules', 'node_modules/x/index.js']) {
        expect(await filesWith({ pattern: 'needle', path: bench.world.path(`tree/${path}`) })).toEqual([
          'node_modules/x/index.js',
        ]);
      }
    });

    test('a right guess at a secret looks just like a wrong one', async () => {
      for (const output_mode of ['content', 'count', 'files_only']) {
        const [right, wrong] = [
          await search({ pattern: 'dummy-s', output_mode }),
          await search({ pattern: 'dummy-x', output_mode }),
        ];
        expect(right).toEqual(wrong);
        expect(right.total_count).toBe(0);
      }
      expect(await search({ pattern: '.', path: bench.world.path('tree/.env') })).toMatchObject({ status: 'blocked' });
    });

    test('gives lines, pages and counts', async () => {
      const path = bench.world.path('tree/src/a.ts');
      expect(await search({ pattern: 'needle', offset: 2, limit: 1 })).toEqual({
        total_count: 4,
        matches: [{ path, line: 2, content: 'needle 12' }],
        truncated: true,
        next_offset: 3,
      });
      expect(await search({ pattern: 'needle', offset: 3 })).toMatchObject({
        matches: [{ line: 6 }],
        truncated: false,
      });
      expect((await search({ pattern: 'needle', output_mode: 'count', file_glob: 'src/*.{ts,js}' })).counts).toEqual({
        [path]: 2,
      });
      expect((await search({ pattern: 'needle', file_glob: '*.ts', context: 1 })).matches_text).toBe(
        `${path}\n  1- one\n  2: needle 12\n  3- two\n  5- four\n  6: needle 3`,
      );
    });

    test.each([
      ['needle\\s\\d{2}', ['needle 12']],
      ['^(?:one|two)$', ['one', 'two']],
      ['\\bf[\\w\\-]+?r\\b', ['four']],
      ['(?i)NEEDLE \\{\\}', ['Needle {} -x']],
      ['-x$', ['Needle {} -x']],
      ["\\$\\(x\\)'`", []],
    ])('the pattern %s', async (pattern, contents) => {
      expect((await search({ pattern })).matches.map(({ content }) => content)).toEqual(contents);
    });

    test('finds files by name', async () => {
      expect(short((await search({ pattern: '*.ts', target: 'files' })).files)).toEqual(['src/a.ts']);
      expect(short((await search({ pattern: 'name', target: 'files' })).files)).toEqual(['src/odd:1: name-2-.py']);
      const all = await search({ pattern: '*', target: 'files', path: bench.world.workspace });
      expect(all.total_count).toBe(7);
    });

    test('a bad pattern and a missing folder are errors, not an empty result', async () => {
      expect((await search({ pattern: 'a(' })).error).toMatch(/search failed/);
      expect((await search({ pattern: 'a', path: 'nowhere' })).error).toMatch(/nowhere.*No such file/);
    });
  });
}

describeWith(['bubblewrap', 'rg'], 'under the strict pack', () => needsNoApproval({}));

describeWith(['docker'], 'under the strict pack, in a container with only busybox', () =>
  needsNoApproval({ terminal: { backend: 'docker' }, backends: { docker: { image: process.env.LAB_IMAGE_BUSYBOX } } }),
);

function needsNoApproval(config) {
  const env = { DOCKER_HOST: process.env.LAB_DOCKER_HOST };
  const bench = toolBench({ env, config: { ...config, policy: { extends: 'strict' } } });

  test('a search needs no approval', async () => {
    bench.write({ a: 'needle\n', b: 'needle\n', '.gitignore': 'b\n' });
    const matches = [{ path: 'a', line: 1, content: 'needle' }];
    expect(await bench.call('search_files', { pattern: 'needle' })).toMatchObject({ matches });
  });
}
