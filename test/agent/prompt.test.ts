import { expect, test } from 'vitest';
import { residentIn } from '../support/personal-agent.ts';
import { UNCONFINED } from '../support/sandbox.ts';
import { world } from '../support/world.ts';

test.each([
  {
    why: 'in Latin-1 with CR line ends',
    saved: Buffer.from('Caf\xe9\rrules', 'latin1'),
    given: 'Caf\ufffd\nrules',
    told: [],
  },
  { why: 'not text', saved: 'Rules\0', given: 'Commands are not confined', told: [/is not text/] },
  { why: 'too long', saved: `First ${'x'.repeat(40_000)}`, given: 'First x', told: [/over 32000 characters/] },
])('an AGENTS.md that is $why is given, or the person is told', async ({ saved, given, told }) => {
  const notices = [];
  const project = world({ config: UNCONFINED, files: { 'AGENTS.md': saved } });
  const { prompt } = await residentIn(project, { onNotice: (text) => notices.push(text) });
  expect(await prompt()).toContain(given);
  expect(notices.filter((text) => text.includes('AGENTS.md'))).toEqual(told.map((each) => expect.stringMatching(each)));
});

test("with no listener, the first command's result tells of it", async () => {
  const { sandbox } = await residentIn(world({ config: UNCONFINED, files: { 'AGENTS.md': 'Rules\0' } }));
  expect((await sandbox.exec('true')).notices).toEqual([expect.stringContaining('AGENTS.md is not text')]);
});
