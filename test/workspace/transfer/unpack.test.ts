import { lstatSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import tar from 'tar-stream';
import { expect, test } from 'vitest';
import { walk } from '../../../src/workspace/host-files.ts';
import { linkStaysInside, touchesGit } from '../../../src/workspace/names.ts';
import { unpack } from '../../../src/workspace/transfer/unpack.ts';
import { writeEntry } from '../../../src/workspace/transfer/write-entry.ts';

const LIMIT = 256 * 1024;
const numRuns = Number(process.env.CORDON_FUZZ_RUNS ?? 150);

function archiveOf(entries) {
  const packer = tar.pack();
  for (const { content = '', ...header } of entries) packer.entry(header, header.type === 'file' ? content : undefined);
  packer.finalize();
  return packer.read();
}

/** Rewrites the size in the header at `at`, and mends its checksum. */
function withSize(archive, at, size) {
  const header = archive.subarray(at, at + 512);
  Buffer.from(size).copy(header.fill(0, 124, 136), 124);
  const sum = header.fill(' ', 148, 156).reduce((total, byte) => total + byte, 0);
  header.write(`${sum.toString(8).padStart(6, '0')} `, 148);
  return archive;
}

/** Unpacks as if every name had been asked for, and checks that nothing beside the destination was touched. */
async function land(pieces, names) {
  const root = mkdtempSync(join(tmpdir(), 'cordon-unpack-'));
  const [staging, destination, outside] = ['staging', 'destination', 'outside'].map((name) => join(root, name));
  try {
    for (const folder of [staging, destination, outside]) mkdirSync(folder);
    writeFileSync(join(outside, 'a'), 'mine');
    const wanted = new Map(names.map((name) => [name, name]));
    const produce = async (feed) => {
      for (const piece of pieces) await feed(piece);
    };
    const result = await unpack(produce, { staging, wanted, maxBytes: LIMIT });
    for (const arrival of result.arrivals) {
      try {
        writeEntry(destination, arrival);
      } catch (error) {
        expect(error.code).toBe('CONFLICT');
      }
    }
    expect([readdirSync(root), readdirSync(outside), readFileSync(join(outside, 'a'), 'utf8')]).toEqual([
      ['destination', 'outside', 'staging'],
      ['a'],
      'mine',
    ]);
    const made = [...walk(destination)].map((path) => lstatSync(join(destination, path)));
    expect(
      made.filter((it) => (it.isFile() ? it.nlink > 1 || it.mode & 0o7000 : !it.isDirectory() && !it.isSymbolicLink())),
    ).toEqual([]);
    if (result.failure) expect(['BACKEND_FAILED', 'TOO_LARGE']).toContain(result.failure.code);
    return result;
  } finally {
    rmSync(root, { recursive: true });
  }
}

// No name climbs further than the test's own folder, even if every guard failed.
const inner = fc
  .array(fc.constantFrom('a', 'b', 'A', 'é'.repeat(60)), { minLength: 1, maxLength: 3 })
  .map((parts) => parts.join('/'));
const name = fc.oneof(inner, inner, fc.constantFrom('../outside', '../outside/a', 'a/../../outside/b', '.', 'a//b'));
const entry = fc.record({
  name,
  linkname: name,
  type: fc.constantFrom(
    'file',
    'file',
    'directory',
    'symlink',
    'symlink',
    'link',
    'fifo',
    'character-device',
    'block-device',
  ),
  mode: fc.integer({ min: 0, max: 0o7777 }),
  content: fc.string({ maxLength: 2000, size: 'max' }),
});
const entries = fc.array(entry, { minLength: 1, maxLength: 8 });

test('no archive writes outside the destination, or makes anything but files, links and folders', () =>
  fc.assert(
    fc.asyncProperty(entries, async (all) => {
      expect(
        (
          await land(
            [archiveOf(all)],
            all.map((it) => it.name),
          )
        ).failure,
      ).toBe(undefined);
    }),
    { numRuns },
  ));

test('no damage makes it throw or hang', () => {
  const size = fc.oneof(
    fc.constantFrom('-1', '-1000', 'zz', '77777777777', '1'),
    fc.uint8Array({ maxLength: 12 }),
    fc.constant(Buffer.alloc(12, 0xff)),
  );
  const flips = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 });
  return fc.assert(
    fc.asyncProperty(
      entries,
      fc.array(fc.tuple(fc.nat(5), size), { maxLength: 2 }),
      flips,
      fc.nat(),
      fc.boolean(),
      async (all, sizes, bytes, cut, short) => {
        const archive = archiveOf(all);
        for (const [block, value] of sizes) if (block * 512 < archive.length) withSize(archive, block * 512, value);
        for (const [at, value] of bytes) archive[at % archive.length] = value;
        const pieces = [archive.subarray(0, cut % archive.length), archive.subarray(cut % archive.length)];
        await land(
          pieces.slice(0, short ? 1 : 2),
          all.map((it) => it.name),
        );
      },
    ),
    { numRuns },
  );
});

function* endless(first, rest) {
  yield first;
  for (;;) yield rest;
}

const file = (content = '') => archiveOf([{ name: 'a', type: 'file', content }]);

test.each([
  [
    'a header',
    () =>
      endless(
        withSize(archiveOf([{ name: 'é', type: 'file' }]), 0, '77777777777').subarray(0, 512),
        Buffer.alloc(65536, 1),
      ),
    'too long',
  ],
  ['a file', () => endless(withSize(file(), 0, '77777777777'), Buffer.alloc(65536)), 'more than'],
  ['padding', () => endless(file(), Buffer.alloc(65536)), 'too long'],
  ['a run of entries', () => endless(file(), file()), 'more than'],
])('%s without end is refused', async (_, pieces, why) => {
  expect((await land(pieces(), ['a'])).failure.message).toContain(why);
});

test('what came whole before a cut is kept, and the rest is not', async () => {
  const archive = archiveOf(['a', 'b'].map((name) => ({ name, type: 'file', content: 'x'.repeat(1000) })));
  const { arrivals, failure } = await land([archive.subarray(0, 2500)], ['a', 'b']);
  expect([arrivals.map(({ path }) => path), failure.code]).toEqual([['a'], 'BACKEND_FAILED']);
});

test.each([
  ['.git/config', true],
  ['a/.GIT', true],
  ['.g\u200cit/x', true],
  ['GIT~1/x', true],
  ['.git. /x', true],
  ['.github/x', false],
  ['a.git', false],
])('%s is a git folder: %s', (path, expected) => expect(touchesGit(path)).toBe(expected));

test.each([
  ['a/l', '../b', true],
  ['l', './b/c', true],
  ['l', '../b', false],
  ['l', '/etc', false],
  ['a/l', 'other/../..', false],
  ['l', '.git/hooks', false],
])('the link %s to %s stays inside: %s', (path, link, expected) => expect(linkStaysInside(path, link)).toBe(expected));
