import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JobLog, secretsFrom } from '../../../src/frontends/ci/log.ts';
import { obeyedIn } from './support.ts';

const SECRET = 'dummy-sécret-0123';

async function logOf(chunks) {
  const lines = [];
  const show = async (shown) => {
    for (const line of shown) lines.push(line);
  };
  const log = new JobLog({ secrets: secretsFrom([`${SECRET}\n`, '']), show });
  const outlet = log.outlet();
  for (const chunk of chunks) await outlet.write(Buffer.from(chunk));
  await outlet.end();
  return { lines, tail: log.tail };
}

const byteByByte = (text) => [...Buffer.from(text)].map((byte) => [byte]);

test.each([
  ['a\r\n\nb\r10%\r20%\r\nend', ['a', '', 'b', '10%', '20%', 'end']],
  ['\x1b[1;31mred\x1b[0m\tcafé \x1b]0;title\x07', ['red\tcafé ']],
  ['\x1bc\x07\x9b2J\u202e', ['\\ec\\u{7}\\u{9b}2J\\u{202e}']],
  [`a ${SECRET} b`, ['a [redacted] b']],
  [`dummy-\x1b[31msécret\x1b[m-0123`, ['[redacted]']],
  [Buffer.from(SECRET).toString('base64'), ['[redacted]']],
  ['ok\r  ::add-mask::x', ['ok', '  : :add-mask::x']],
  ['a ##[error]b ##vso[task.complete]', ['a ## [error]b ##vso [task.complete]']],
  ['#\x1b[0m#[error]', ['## [error]']],
  ['#\u00ad#[error]', ['#\u00ad# [error]']],
  ['\x1b[0Ksection_start:1:x\r\x1b[0Khidden', ['section_start:1:x', 'hidden']],
  ['std::vector #[derive] ## [1.0] a[0]', ['std::vector #[derive] ## [1.0] a[0]']],
])('%j, whole or byte by byte', async (text, lines) => {
  expect((await logOf([text])).lines).toEqual(lines);
  expect((await logOf(byteByByte(text))).lines).toEqual(lines);
});

test('no mixture of pieces is obeyed, or shows the secret', async () => {
  const pieces = [
    ':',
    '::',
    '#',
    '##',
    '[',
    'vso',
    ' ',
    '\t',
    '\r',
    '\n',
    '\x1b',
    '\x1b[m',
    '\x85',
    '\u00ad',
    '\u2003',
  ];
  const texts = fc.array(fc.constantFrom(...pieces, SECRET.slice(0, 5), SECRET.slice(5)), { size: 'medium' });
  const property = fc.asyncProperty(texts, async (chunks) => {
    const text = (await logOf(chunks)).lines.join('\n');
    expect(obeyedIn(text)).toEqual([]);
    expect(text).not.toContain(SECRET);
  });
  await fc.assert(property, { numRuns: 1000, seed: 1 });
});

test('endless output is cut off, with no line held for ever, and its end is kept', async () => {
  const { lines, tail } = await logOf([...Array(600).fill('x'.repeat(65_536)), '\nthe end\n']);
  expect(lines).toHaveLength(513);
  expect(lines.at(-1)).toBe('The log is over 32 MiB. Of the rest, only the end is kept.');
  expect(tail).toMatch(/the end\n$/);
  expect(tail.length).toBeLessThanOrEqual(16 * 1024);
});
