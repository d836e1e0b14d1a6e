import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { viewDiff } from '../../../src/agent/tools/edit/change.ts';
import { replaceText } from '../../../src/agent/tools/edit/replace.ts';
import { TextFile } from '../../../src/agent/tools/edit/text-file.ts';
import { applyHunks, parsePatch } from '../../../src/agent/tools/edit/v4a.ts';
import { clipMiddle } from '../../../src/base/text/clip.ts';
import { diffOf } from '../../../src/base/text/diff.ts';

// Files are written as Latin-1 here, so that each character is one byte.
const fileOf = (text) => new TextFile(Buffer.from(text, 'latin1'));
const replace = (text, from, to, all = false) => replaceText(fileOf(text), from, to, all).toString('latin1');
const BOM = '\xef\xbb\xbf';

describe('replace', () => {
  test.each([
    ['CRLF', 'a\r\nb\r\n', 'b', 'c', 'a\r\nc\r\n'],
    ['lines added to CRLF', 'a\r\nb\r\n', 'a\nb', 'a\nx\nb', 'a\r\nx\r\nb\r\n'],
    ['CRLF given for an LF file', 'a\nb\n', 'a\r\nb', 'x\r\ny', 'x\ny\n'],
    ['mixed line ends', 'a\r\nb\nc\r\nd\n', 'a\nb\nc\n', 'A\nb\nC\n', 'A\r\nb\nC\r\nd\n'],
    ['mixed line ends, all changed', 'a\r\nb\nc\r\n', 'a\nb\nc\n', 'A\nB\nC\n', 'A\r\nB\nC\r\n'],
    ['a lone CR', 'a\rb\nc\n', 'c', 'd', 'a\rb\nd\n'],
    ['a BOM', `${BOM}a\nb\n`, 'a', 'x', `${BOM}x\nb\n`],
    ['a BOM that is given too', `${BOM}a\n`, '\ufeffa', '\ufeffx', `${BOM}x\n`],
    ['no final newline', 'a\r\nb', 'b', 'c\nd', 'a\r\nc\r\nd'],
    ['no final newline, though one is given', 'a\nb', 'b\n', 'c\n', 'a\nc'],
    ['Latin-1 elsewhere', 'caf\xe9\nb\n', 'b', 'c', 'caf\xe9\nc\n'],
    ['Latin-1 in the changed line', 'x = caf\xe9\n', 'x = caf\ufffd', 'y = caf\ufffd', 'y = caf\xe9\n'],
    ['lines that only look alike', 'a\n\xe9\n\xe8\n', 'a\n\ufffd\n', 'a\n', 'a\n\xe8\n'],
    ['UTF-16', '\xff\xfea\0\r\0\n\0b\0', 'a', 'x\ny', '\xff\xfex\0\r\0\n\0y\0\r\0\n\0b\0'],
    ['dollar signs', 'a\n', 'a', "$& $' $1", "$& $' $1\n"],
    ['trailing spaces', 'a  \nb\n', 'a\nb', 'a\nc', 'a  \nc\n'],
    ['a missing indent', '  if a:\n    b\n', 'if a:\n  b', 'if a:\n  b\n  c\nd', '  if a:\n    b\n    c\n  d\n'],
    [
      'spaces for tabs',
      '\tif a:\n\t\tb\n',
      '    if a:\n        b',
      '    if a:\n        if c:\n            b',
      '\tif a:\n\t\tif c:\n\t\t\tb\n',
    ],
    ['spaces within a line', 'f(a,   b); g()\n', 'f(a, b)', 'f(b)', 'f(b); g()\n'],
    ['deleted lines', 'a\n  b\n  c\nd\n', 'b\nc\n', '', 'a\nd\n'],
  ])('%s', (_, text, from, to, expected) => {
    expect(replace(text, from, to)).toBe(expected);
  });

  test.each([
    ['several matches', 'a\nb\na\n', 'a', /2 times, first at lines 1, 3/],
    ['matches that overlap', 'a\na\na\n', 'a\na', /2 times/],
    ['several loose matches', ' a\n b\n  a\n  b\n', 'a\nb', /2 times/],
    ['another word', 'one\nlet two = 2\nthree\n', 'one\nlet two = 3', /nearest is:\n1\|one\n2\|let two = 2/],
    ['nothing to look for', 'a\n', '', /empty/],
  ])('refuses %s', (_, text, from, error) => {
    expect(() => replace(text, from, 'x')).toThrow(error);
  });

  test('refuses to guess which of the hidden bytes is meant', () => {
    expect(() => replace('\xe9 \xe8\n', '\ufffd \ufffd', 'x \ufffd')).toThrow(/not UTF-8/);
  });

  test.each([
    ['Windows-1252', 'Pre\xe7o\nMonth\n'],
    ['Shift JIS', '\x93\xfa\x96\x7b\nMonth\n'],
  ])('no second encoding gets into a file in %s', (_, text) => {
    const [{ hunks }] = parsePatch('*** Update File: f\n-Month\n+Mês');
    for (const edit of [
      () => replace(text, 'Month', 'Mês'),
      () => applyHunks(fileOf(text), hunks, 'f'),
      () => fileOf(text).rewrite(`${fileOf(text).view}Mês\n`),
    ])
      expect(edit).toThrow(/not UTF-8, and writing "ê" would leave it in two encodings.*iconv/);
  });

  test.each([
    ['the last unreadable byte goes', 'M\xeas\n', 'M\ufffds', 'Mês', 'M\xc3\xaas\n'],
    ['the line had the character', '\xff\nM\xc3\xaas 1\n', 'Mês 1', 'Mês 2', '\xff\nM\xc3\xaas 2\n'],
    ['a mark says UTF-8', `${BOM}\xff\na`, 'a', 'ê', `${BOM}\xff\n\xc3\xaa`],
    ['a mark says UTF-16', '\xfe\xff\xd8\0\0a', 'a', 'ê', '\xfe\xff\xd8\0\0\xea'],
  ])('text beyond ASCII is written when %s', (_, text, from, to, expected) => {
    expect(replace(text, from, to)).toBe(expected);
  });

  test('replace_all gives each place its own line end', () => {
    expect(replace('a\r\na\n', 'a', 'x\ny', true)).toBe('x\r\ny\r\nx\ny\n');
  });

  test('a million matches in one line do not hang it', () => {
    expect(replace('ab '.repeat(1e6), 'ab', '\n', true) === '\n '.repeat(1e6)).toBe(true);
  });

  const piece = fc.constantFrom(
    'a',
    ' ',
    '\n',
    '\r\n',
    '\r',
    '\xe9',
    '\xc3\xa9',
    '\xef\xbf\xbd',
    '\xed\xb2\x80',
    '\xf0\x9f\x92\x80',
    '\xf0\x9f',
    BOM,
  );
  const text = fc.array(piece).map((pieces) => pieces.join(''));

  test('no byte outside the match changes, whatever the file holds', () => {
    fc.assert(fc.property(text, text, (a, b) => replace(`${a}OLD${b}`, 'OLD', 'NEWER') === `${a}NEWER${b}`));
  });

  test('nor in any bytes at all, in UTF-8 or UTF-16', () => {
    const byte = fc.constantFrom(
      0x0a,
      0x0d,
      0x80,
      0x90,
      0xa0,
      0xbd,
      0xbf,
      0xc2,
      0xd8,
      0xdc,
      0xe0,
      0xed,
      0xef,
      0xf0,
      0xf4,
    );
    const pairs = fc.array(fc.tuple(byte, byte)).map((all) => Buffer.from(all.flat()).toString('latin1'));
    const forms = fc.constantFrom(['', 'OLD', 'NEW'], ['\xff\xfe', 'O\0L\0D\0', 'N\0E\0W\0']);
    const holds = ([mark, old, fresh], a, b) => replace(mark + a + old + b, 'OLD', 'NEW') === mark + a + fresh + b;
    fc.assert(fc.property(forms, pairs, pairs, holds), { numRuns: 2000 });
  });

  test('the diff of the changed part is that of the whole file', () => {
    const line = fc.integer({ min: 0, max: 30 });
    const saved = fc.constantFrom(
      (view) => Buffer.from(view),
      (view) => Buffer.from(`\ufeff${view.replaceAll('\n', '\r\n')}`, 'utf16le'),
    );
    const old = Array.from({ length: 30 }, (_, index) => `line ${index}`);
    const check = (at, count, added, end, save) => {
      const [before, after] = [old, old.toSpliced(at, count % 3, ...added)].map((all) => save(all.join('\n') + end));
      const change = { path: 'f', before, after };
      expect(viewDiff(change)).toBe(diffOf(change, (bytes) => new TextFile(bytes).view));
    };
    fc.assert(fc.property(line, line, fc.subarray(['', 'line', 'x 1']), fc.constantFrom('', '\n'), saved, check));
  });

  test('writing back what was shown changes nothing', () => {
    const shown = text.filter((bytes) => !/^\xef\xbb\xbf\xef\xbb\xbf|\r\r\n/.test(bytes));
    fc.assert(fc.property(shown, (bytes) => fileOf(bytes).rewrite(fileOf(bytes).view).toString('latin1') === bytes));
  });
});

describe('V4A', () => {
  function update(text, body) {
    const [{ hunks }] = parsePatch(`*** Begin Patch\n*** Update File: f\n${body}\n*** End Patch`);
    return applyHunks(fileOf(text), hunks, 'f').toString('latin1');
  }

  test.each([
    ['context', 'a\nb\nc\n', ' a\n-b\n+x\n c', 'a\nx\nc\n'],
    ['an anchor', 'def a:\n  x\ndef b:\n  x\n', '@@ def b:\n-  x\n+  y', 'def a:\n  x\ndef b:\n  y\n'],
    ['an anchor between marks', 'def a:\n  x\ndef b:\n  x\n', '@@ def b @@\n-  x\n+  y', 'def a:\n  x\ndef b:\n  y\n'],
    ['line numbers', 'a\nb\n', '@@ -1,2 +1,2 @@\n a\n-b\n+c', 'a\nc\n'],
    ['hunks in order', 'x\nm\nx\n', '@@\n-x\n+1\n@@\n-x\n+2', '1\nm\n2\n'],
    ['the end of the file', 'x\nx\n', '-x\n+y\n*** End of File', 'x\ny\n'],
    ['an addition at the end', `${BOM}a\r\nb`, '+c', `${BOM}a\r\nb\r\nc`],
    ['an addition after an anchor', 'a\nb\n', '@@ a\n+x', 'a\nx\nb\n'],
    ['an empty file', '', '+a', 'a\n'],
    ['a bare blank line as context', 'a\n\nb\n', ' a\n\n-b\n+c', 'a\n\nc\n'],
    ['loose context, which stays as it was', 'a \r\nb\n', ' a\n-b\n+c', 'a \r\nc\n'],
  ])('%s', (_, text, body, expected) => {
    expect(update(text, body)).toBe(expected);
  });

  test('an ambiguous hunk is refused', () => {
    expect(() => update('x\ny\nx\n', '-x\n+z')).toThrow(/fits at lines 1, 3/);
  });

  test('a patch in a code fence, with CRLF, is read the same', () => {
    const patch = '*** Begin Patch\n*** Add File: a b\n+x\n*** Update File: c\n*** Move to: d\n*** End Patch';
    const operations = [
      { kind: 'add', path: 'a b', content: 'x\n' },
      { kind: 'move', path: 'c', to: 'd' },
    ];
    expect(parsePatch(patch)).toEqual(operations);
    expect(parsePatch(`\`\`\`\n${patch}\n\`\`\`\n`.replaceAll('\n', '\r\n'))).toEqual(operations);
  });

  test.each([
    ['*** Begin Patch\n*** Add File: a\n+half', /cut off/],
    ['--- a/f\n+++ b/f\n@@\n-a\n+b', /comes before/],
    ['*** Update File: f\nstray\n-a', /does not start with/],
    ['*** Update File: f\n', /no changes/],
  ])('refuses %j', (patch, error) => {
    expect(() => parsePatch(patch)).toThrow(error);
  });
});

test('clipping keeps whole characters, and counts what it left out', () => {
  expect(clipMiddle('😀😀😀😀😀', 6)).toBe('😀\n[... 6 characters left out ...]\n😀');
  expect(clipMiddle('abcde', 5)).toBe('abcde');
});
