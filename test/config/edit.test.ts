import { spawnSync } from 'node:child_process';
import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { appendToAllowlist, setValue } from '../../src/config/edit.ts';
import { PLAIN_FORMAT } from '../../src/config/text-file.ts';
import { textWithItems, textWithValue } from '../../src/config/yaml-edit.ts';
import { world } from '../support/world.ts';
import { refusal } from './support.ts';

const file = (text) => ({ path: 'c.yaml', text, format: PLAIN_FORMAT });

test.each([
  ['', 'a.b', 1, 'a:\n  b: 1\n'],
  ['# top', 'a', 1, '# top\na: 1\n'],
  ['a:    old    # why\nb:   2\n', 'a', 'new', 'a:    new    # why\nb:   2\n'],
  ['a:\n    x: 1   # one\n\n# next\nb: 2\n', 'a.y', 2, 'a:\n    x: 1   # one\n    y: 2\n\n# next\nb: 2\n'],
  ['a:   # empty\nb:  2\n', 'a.x', 1, 'a:   # empty\n  x: 1\nb:  2\n'],
  ['a:   # empty\n', 'a', 1, 'a: 1   # empty\n'],
  ['a: {  x: 1 }   # flow\n', 'a.y', 'p, q', 'a: {  x: 1, y: "p, q" }   # flow\n'],
  ['a: {}\n', 'a.y.z', 1, 'a: {y: {z: 1}}\n'],
  ['a:\n  x: |\n    text\nb:  1', 'a.y', 2, 'a:\n  x: |\n    text\n  y: 2\nb:  1'],
  ['# top\na:\n  - 1\nb: 2 # kept\n', 'a', [2], '# top\na:\n  - 2\nb: 2 # kept\n'],
  ['# top\na:\n  x: 1\n  y:  2  # kept\n', 'a.x', undefined, '# top\na:\n  y:  2  # kept\n'],
  ['a:\n  x: 1\n', 'a.x', undefined, 'a:\n'],
  ['a: { x: 1, y: 2 }\n', 'a.x', undefined, 'a: { y: 2 }\n'],
  ['a:   1\n', 'b.c', undefined, 'a:   1\n'],
])('%j with %s = %j', (text, key, value, edited) => {
  expect(textWithValue(file(text), key.split('.'), value)).toBe(edited);
});

test.each([
  ['b:  1  # x\n', 'b:  1  # x\nl:\n  - git *\n'],
  ['l:   # none yet\nb:  1\n', 'l:   # none yet\n  - git *\nb:  1\n'],
  ['l:\n- a   # why\n\n# next\nb:  1\n', 'l:\n- a   # why\n- git *\n\n# next\nb:  1\n'],
  ['l: [ a ]   # flow\n', 'l: [ a, git * ]   # flow\n'],
  ['l: []', 'l: [git *]'],
  ['l:  ["git *"]\n', 'l:  ["git *"]\n'],
])('%j with one more item', (text, edited) => {
  expect(textWithItems(file(text), ['l'], ['git *', 'git *'])).toBe(edited);
});

test('any pattern stays one item of text, in every style of list', () => {
  const pattern = fc.string({ unit: fc.constantFrom(...'a1 *#:,-[]{}&!|>\'"\\\n\t~%@`é“”\r\x1b'), minLength: 1 });
  const text = fc.constantFrom('# c\n', '# c\nl:\n', '# c\nl: [x]\n', '# c\nl:\n  - x\n', '# c\n{ "l": ["x"] }');
  const property = fc.property(text, pattern, (before, item) => {
    const after = textWithItems(file(before), ['l'], [item]);
    expect(parse(after)).toEqual({ l: [...(parse(before)?.l ?? []), item] });
    expect(after).toContain('# c\n');
  });
  fc.assert(property, { seed: 1, numRuns: 400, examples: [['# c\n', '“a”']] });
});

test('an edit that an alias would carry elsewhere is refused', () => {
  expect(() => textWithItems(file('l: &x [a]\nother: *x\n'), ['l'], ['b'])).toThrow('Edit the file by hand');
});

describe('on disk', () => {
  test('a new file and its folder are private', async () => {
    const w = world({ git: false });
    await appendToAllowlist(w.path('~/.cordon/config.yaml'), ['make *']);
    expect(w.read('~/.cordon/config.yaml')).toBe('command_allowlist:\n  - make *\n');
    expect(['~/.cordon', '~/.cordon/config.yaml'].map((name) => statSync(w.path(name)).mode & 0o777)).toEqual([
      0o700, 0o600,
    ]);
  });

  test.each([
    ['CRLF and a BOM', (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`)],
    ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
    ['Latin-1', (text) => Buffer.from(text, 'latin1')],
  ])('a link, the mode and %s are kept', async (_, encode) => {
    const w = world({ git: false, files: { '~/dotfiles/c.yaml': encode('# café\na: 1\n') } });
    chmodSync(w.path('~/dotfiles/c.yaml'), 0o664);
    symlinkSync('dotfiles/c.yaml', w.path('~/c.yaml'));
    await setValue(w.path('~/c.yaml'), ['b'], 2);
    expect(readFileSync(w.path('~/c.yaml'))).toEqual(encode('# café\na: 1\nb: 2\n'));
    expect(lstatSync(w.path('~/c.yaml')).isSymbolicLink()).toBe(true);
    expect(statSync(w.path('~/c.yaml')).mode & 0o777).toBe(0o664);
    expect(readdirSync(w.path('~/dotfiles'))).toEqual(['c.yaml']);
  });

  test('comments that are not UTF-8 keep their bytes beside a changed and a removed value', async () => {
    const w = world({ git: false, files: { 'c.yaml': Buffer.from('a: 1 # olá\nb: 1 # café\n', 'latin1') } });
    await setValue(w.path('c.yaml'), ['b'], 2);
    await setValue(w.path('c.yaml'), ['a'], undefined);
    expect(readFileSync(w.path('c.yaml'), 'latin1')).toBe('b: 2 # café\n');
  });

  test('text that a Latin-1 file cannot hold is refused, since the file would no longer load', async () => {
    const w = world({ git: false, files: { 'c.yaml': Buffer.from('# café\n', 'latin1') } });
    expect(await refusal(w, () => appendToAllowlist(w.path('c.yaml'), ['rm é']))).toContain('UTF-8');
  });

  test('a model’s bare name survives a new key beside it', async () => {
    const w = world({ git: false, files: { 'c.yaml': 'model: big\n' } });
    await setValue(w.path('c.yaml'), ['model', 'provider'], 'ollama');
    expect(parse(w.read('c.yaml'))).toEqual({ model: { default: 'big', provider: 'ollama' } });
  });

  test('a file that does not parse is left alone', async () => {
    const w = world({ git: false, files: { 'c.yaml': 'a: [1\n' } });
    expect(await refusal(w, () => appendToAllowlist(w.path('c.yaml'), ['x']))).toContain('not valid YAML');
    expect([w.read('c.yaml'), readdirSync(w.workspace)]).toEqual(['a: [1\n', ['c.yaml']]);
  });

  test('many writers lose nothing, though a dead one left its lock', async () => {
    const w = world({ git: false, files: { [`.c.yaml.lock/${spawnSync('true').pid}-left`]: 'half a dra' } });
    const patterns = Array.from({ length: 20 }, (_, n) => `make ${n}`);
    await Promise.all(patterns.map((pattern) => appendToAllowlist(w.path('c.yaml'), [pattern])));
    expect(parse(w.read('c.yaml')).command_allowlist.toSorted()).toEqual(patterns.toSorted());
    expect(readdirSync(w.workspace)).toEqual(['c.yaml']);
  });
});
