import { expect, test } from 'vitest';
import { parseManifest } from '../../../src/agent/skills/manifest.ts';
import { skillsSection } from '../../../src/agent/skills/prompt.ts';

const CLEAN = '---\nname: brew\ndescription: Make café\n---\nBody\n';
const parse = (text) => parseManifest(Buffer.from(text), 'folder');

test.each([
  { why: 'a BOM and CRLF', bytes: `\ufeff${CLEAN.replaceAll('\n', '\r\n')}` },
  { why: 'old Mac line ends', bytes: CLEAN.replaceAll('\n', '\r') },
  { why: 'no-break spaces', bytes: CLEAN.replaceAll(' ', '\u00a0') },
  { why: 'UTF-16', bytes: Buffer.from(`\ufeff${CLEAN}`, 'utf16le') },
  { why: 'a byte in the body that is not UTF-8', bytes: Buffer.concat([Buffer.from(CLEAN), Buffer.of(0xe9)]) },
  { why: 'blank lines above, and no body', bytes: '\n\n--- \nname: brew\ndescription: Make café\n---' },
  {
    why: 'a folded description',
    bytes: '---\nname: "brew"\ndescription: >\n  Make\n  café\nmetadata: { a: [1] }\n---\n',
  },
])('the same with $why', ({ bytes }) => {
  expect(parse(bytes)).toEqual({ name: 'brew', description: 'Make café', platforms: [], variables: [] });
});

test.each([
  ['description: Use when: it rains', { name: 'folder', description: 'Use when: it rains' }],
  ['name: 1.10\ndescription: a', { name: '1.10' }],
  ['name: ../../up\ndescription: a', { name: 'folder' }],
  ['name: A Title\ndescription: "a\\n# b\\e"', { name: 'folder', description: 'a # b' }],
  [
    'description: a\nplatforms: macos\nrequired_environment_variables: [A, { name: B }]',
    { platforms: ['macos'], variables: ['A', 'B'] },
  ],
])('front matter %j', (yaml, expected) => {
  expect(parse(`---\n${yaml}\n---\n`)).toMatchObject(expected);
});

test.each([
  ['# Title', 'must start with front matter'],
  ['---\nname: a\n---\n', 'no description'],
  ['---\n- [\n---\n', 'not valid YAML'],
  ['\0\x01\x02', 'not text'],
])('%j is refused', (text, why) => {
  expect(() => parse(text)).toThrow(why);
});

test('the prompt stays bounded with thousands of skills', () => {
  const section = skillsSection(
    Array.from({ length: 3000 }, (_, n) => ({ name: `s${n}`, description: 'd'.repeat(500), platforms: [] })),
  );
  expect(section.length).toBeLessThan(21_000);
  expect(section).toMatch(/Described by skills_list: s\d+, .* and \d+ more\.$/);
});
