// The target is not trusted, so whatever comes as the watcher's report must give a small entry and no exception.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isWithin } from '../../../src/base/paths.ts';
import type { ChildGate } from '../../../src/sandbox/observe/child-gate.ts';
import { foldPaths } from '../../../src/sandbox/observe/fold.ts';
import { Observation } from '../../../src/sandbox/observe/observation.ts';
import { recordReader } from '../../../src/shell/watcher-records.ts';
import { HOME, judgeWith, WORKSPACE } from '../../policy/support.ts';

const ROOTS = [WORKSPACE, HOME, '/tmp'];
const { placed: policy } = judgeWith();
const seeded = { seed: 1, numRuns: 300 };
const joined = (parts, separator, maxLength) => fc.array(parts, { maxLength }).map((all) => all.join(separator));

const name = fc.constantFrom('a', 'b', '', '.', '..', '.ssh', '.git/hooks', '*', '%', '%00', '%ff', '%1B', '\ud800');
const path = fc.tuple(fc.constantFrom('', ...ROOTS), joined(name, '/', 4)).map((parts) => parts.join('/'));
const opening = fc.constantFrom(
  ...['write', 'stopped', 'refused', 'connect', 'unread', 'foreign', 'too-long', 'killed', 'end', '__proto__'],
  ...['exec whole', 'exec whole /bin/sed /', 'exec cut /bin/cp /', 'ask 1f move', 'ask 1 write', 'ask 1 exec whole'],
);
const field = fc.oneof(path, path, fc.constantFrom('10.0.0.1:80', '[::]:99999', '-i'), fc.string({ unit: 'binary' }));
const report = joined(
  fc.tuple(opening, joined(field, ' ', 4)).map((parts) => parts.join(' ')),
  '|',
  12,
);

async function observe(pieces) {
  const observation = new Observation({
    isTracked: async () => false,
    policy,
    possibleHarms: ['workspace', 'machine', 'remote'],
    roots: ROOTS,
    allowedWrites: [],
    isCutOff: true,
    hidesPaths: true,
    children: { close() {}, refusalOf: async () => undefined } as unknown as ChildGate,
  });
  const read = recordReader();
  for (const piece of pieces) {
    for (const record of read(piece)) {
      if (record.kind === 'ask') await observation.answer(record.question);
      else observation.hear(record);
    }
  }
  return observation.take();
}

test('any report is taken, and where it is cut into frames makes no difference', async () => {
  let stopped = 0;
  const property = fc.asyncProperty(report, fc.nat(), async (text, at) => {
    const cut = at % (text.length + 1);
    expect([text.slice(0, cut), text.slice(cut)].flatMap(recordReader())).toEqual(recordReader()(text));
    stopped += (await observe([text])).stopped.length;
  });
  await fc.assert(property, seeded);
  expect(stopped).toBeGreaterThan(10);
});

test('a record that the watcher died in is dropped', () => {
  expect(recordReader()('exec whole /bin/x / x half-a-sec%|killed|')).toEqual([{ kind: 'killed' }]);
});

test('floods of every kind give a small entry, with the blocked write in it', async () => {
  function* flood() {
    for (let n = 0; n < 10_000; n += 1) {
      yield `write ${WORKSPACE}/${n >> 1}/${n}|exec whole /bin/x / x${n}|connect 10.0.0.1:${n}|unread ${n}|foreign ${n}|`;
      if (n < 500) yield `stopped /usr/${n}|write /tmp/${n}${'/d'.repeat(20)}|`;
    }
    for (let n = 0; n < 300; n += 1) yield 'endless'.repeat(500);
    yield `|stopped ${HOME}/.ssh/authorized_keys|`;
  }
  const findings = await observe(flood());
  expect(findings.stopped.map(({ subject }) => subject)).toContain(`${HOME}/.ssh/authorized_keys`);
  expect(findings.observed.truncated).toBe(true);
  expect(JSON.stringify(findings).length).toBeLessThan(16_000);
});

test('folded paths are few enough, and cover every path', () => {
  const property = fc.property(
    fc.array(path, { maxLength: 60, size: 'max' }),
    fc.integer({ min: 1, max: 20 }),
    (paths, limit) => {
      const folded = foldPaths(paths, limit, ROOTS);
      expect(folded.length).toBeLessThanOrEqual(limit);
      expect(paths.filter((each) => !folded.some((folder) => isWithin(folder, each)))).toEqual([]);
    },
  );
  fc.assert(property, seeded);
});

test('an edit stays exact beside an install, and the deepest paths fold', () => {
  const installed = Array.from(
    { length: 8000 },
    (_, n) => `${WORKSPACE}/node_modules/${n >> 1}/${n}${'/d'.repeat(1900)}`,
  );
  const edit = `${WORKSPACE}/src/a.ts`;
  expect(foldPaths([edit, ...installed], 30, ROOTS)).toEqual([`${WORKSPACE}/node_modules`, edit]);
});
