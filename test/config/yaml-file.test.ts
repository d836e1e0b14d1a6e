import { mkdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import * as z from 'zod/mini';
import { readYamlFile } from '../../src/config/yaml-file.ts';
import { world } from '../support/world.ts';
import { refusal } from './support.ts';

const schema = z.partial(
  z.strictObject({
    name: z.string(),
    port: z.int(),
    fast: z.boolean(),
    paths: z.array(z.string()),
    api_key: z.int(),
    box: z.strictObject({ host: z.string(), mode: z.optional(z.enum(['auto', 'required'])) }),
    any: z.unknown(),
  }),
);

function saved(content) {
  const w = world({ git: false, files: { '~/f.yaml': content } });
  return { w, read: () => readYamlFile(w.path('~/f.yaml'), schema) };
}

const CLEAN = '# note\nname: café\npaths:\n  - a\n  - b\n';

describe('a file as people save it', () => {
  test.each([
    ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
    ['CR', CLEAN.replaceAll('\n', '\r')],
    ['a BOM', `\ufeff${CLEAN}`],
    ['UTF-16LE', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
    ['document marks', `---\n${CLEAN}---\n`],
    ['empty keys', `${CLEAN}box:\nport: ~\n`],
    ['an indent throughout', CLEAN.replace(/^/gm, '  ')],
    ['JSON with tabs', JSON.stringify({ name: 'café', paths: ['a', 'b'] }, null, '\t')],
  ])('with %s', (_, content) => {
    expect(saved(content).read().value).toStrictEqual({ name: 'café', paths: ['a', 'b'] });
  });

  test.each([
    ['', {}],
    ['# only a comment\n', {}],
    ['name: 3.10', { name: '3.10' }],
    ['name: 007', { name: '007' }],
    ['name: off', { name: 'off' }],
    ['%YAML 1.1\n---\nname: no', { name: 'no' }],
    ['port: "22"', { port: 22 }],
    ['port: 100_000', { port: 100_000 }],
    ['fast: Yes', { fast: true }],
    ['fast: off', { fast: false }],
    ['paths: [~, ~/a]', { paths: ['~', '~/a'] }],
    ['any: { stop: null }', { any: { stop: null } }],
    [
      'any: &a { host: x, mode: auto }\nbox: { host: y, <<: *a }',
      { any: { host: 'x', mode: 'auto' }, box: { host: 'y', mode: 'auto' } },
    ],
    [Buffer.from('# caf\xe9\nname: x', 'latin1'), { name: 'x' }],
  ])('%j', (content, value) => {
    expect(saved(content).read().value).toStrictEqual(value);
  });
});

test.each([
  ['port: 1\nnmae: x', ':2: unknown key "nmae". Did you mean "name"?'],
  ['box:\n  host: a\n  zzz: 1', ':3: unknown key "zzz" in box. Use one of: host, mode.'],
  ['nmae:\n', ':1: unknown key "nmae"'],
  ['\nbox:\n  mode: auto', ':2: box.host is missing: expected text.'],
  ['box: { host: a, mode: requried }', 'expected auto or required, but found "requried". Did you mean "required"?'],
  [
    'paths:\n  - a\n  - fix: it',
    ':3: paths[1]: expected text, but found a section. Put text that holds ": " in quotes.',
  ],
  ['paths: a, b', ':1: paths: expected a list'],
  ['api_key: hunter2', 'but found other text.'],
  ['just some words', ':1: expected a section of keys, but found other text.'],
  ['name: a\nport: 1\nname: b', ':3: duplicate key "name"'],
  ['box:\n\thost: a', ':2: YAML cannot be indented with tabs'],
  ['box:\n\u00a0\u00a0host: a', ':2: this line has a no-break space'],
  ['box:\n  host:\u00a0a\n  mode: auto', ':2: this line has a no-break space'],
  ['```yaml\nname: a\n```', ':1: this is a Markdown fence'],
  ['paths:\n  - *.pem', ':2: "*.pem" is read as an alias'],
  ['paths:\n  - !keep', ':2: a value that starts with "!" is a YAML tag'],
  ['name: “a b”', ':1: curly quotes'],
  ['name: a\n---\nport: 1', ':2: a second YAML document'],
  ['name: a\n<<<<<<< HEAD\nport: 1\n', ':2: this is the marker of a merge conflict'],
  ['name: "open\n', 'not valid YAML'],
  ['any: { __proto__: { a: 1 } }', '"__proto__" cannot be a key'],
  [Buffer.from('port: 1\nname: caf\xe9', 'latin1'), ':2: this text is not UTF-8'],
  [Buffer.from(CLEAN, 'utf16le'), ' is not a text file. Save it as UTF-8.'],
  [Buffer.from([1, 2, 0, 0, 5]), ' is not a text file'],
])('%j is refused', async (content, message) => {
  const { w, read } = saved(content);
  const said = await refusal(w, read);
  expect(said).toMatch(/^~\/f.yaml/);
  expect(said).toContain(message);
});

const doubling = (link) =>
  `k0: &a0 { x: 1 }\n${Array.from({ length: 25 }, (_, n) => `k${n + 1}: &a${n + 1} ${link(`*a${n}`)}`).join('\n')}`;

test.each([
  ['size', `# ${'x'.repeat(2 ** 20)}`, 'limit of 1 MiB'],
  ['depth', `any: ${'['.repeat(500_000)}`, 'more than 32 levels'],
  ['errors', '}'.repeat(1_000_000), 'not valid YAML'],
  ['depth, in block style', `${'- '.repeat(100_000)}x`, 'more than 32 levels'],
  ['depth, by an alias of itself', 'any: &a [*a]', 'more than 32 levels'],
  ['aliases', doubling((alias) => `[${alias}, ${alias}]`), 'counting what aliases repeat'],
  ['merge keys', doubling((alias) => `{ <<: [${alias}, ${alias}] }`), 'counting what aliases repeat'],
  ['aliases of long text', `name: &a ${'x'.repeat(100_000)}\npaths: [${'*a,'.repeat(100)}]`, 'what aliases repeat'],
])('the limit on %s', async (_, content, message) => {
  const { w, read } = saved(content);
  expect(await refusal(w, read)).toContain(message);
});

test('every mistake is listed, in the order of the file', async () => {
  const { w, read } = saved('prot: 1\nfast: 2\nname: []\n');
  expect((await refusal(w, read)).match(/:\d+:/g)).toEqual([':1:', ':2:', ':3:']);
});

test('a mistake found later can be located', () => {
  const { w, read } = saved(CLEAN);
  expect(read().locate(['paths', 1])).toBe(`${w.path('~/f.yaml')}:5`);
});

test('a missing file and a folder are told apart', async () => {
  const w = world({ git: false });
  mkdirSync(w.path('~/dir'));
  expect(await refusal(w, () => readYamlFile(w.path('~/none'), schema))).toContain('~/none does not exist');
  expect(await refusal(w, () => readYamlFile(w.path('~/dir'), schema))).toContain('~/dir is a folder');
});
