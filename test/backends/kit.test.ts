import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

/** Words that only one part of the kit holds. */
const PARTS = { cloud: 'stopped the sandbox as soon as it had woken', bubblewrap: '--unshare-' };

test.each([
  { script: 'main', parts: ['bubblewrap'] },
  { script: 'ssh', parts: ['bubblewrap'] },
  { script: 'kubernetes', parts: [] },
  { script: 'vercel', parts: ['cloud'] },
])('the $script script holds only the parts of the kit that it uses', ({ script, parts }) => {
  const text = readFileSync(`dist/exec/${script}.js`, 'utf8').replaceAll('\\\n', '');
  expect(Object.keys(PARTS).filter((part) => text.includes(PARTS[part]))).toEqual(parts);
});
