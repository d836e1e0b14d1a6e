import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { residentIn, skillText } from '../../support/personal-agent.ts';
import { UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

const files = {
  '~/.hermes/.env': 'SHOP_TOKEN=plain-looking-4711\n',
  '~/.hermes/SOUL.md': 'Be terse.\n',
  '~/.hermes/memories/MEMORY.md':
    '\ufeffSee § 4 \r\nof the lease\r\n§\r\nLog in with plain-looking-4711\r\n§ \r\nUses pnpm\r\n§\r\nUses pnpm\r\n§\r\n',
  '~/.hermes/memories/USER.md': Buffer.from('\ufeffIs called Zoë', 'utf16le'),
  '~/.hermes/skills/ops/ship/SKILL.md': skillText('ship'),
  '~/.hermes/skills/ops/ship/references/a.md': 'A',
  '~/.hermes/skills/agents/codex/SKILL.md': skillText('codex'),
  '~/.hermes/skills/broken/SKILL.md': 'Nothing',
  '~/.hermes/skills/.hub/quarantine/bad/SKILL.md': skillText('bad'),
};

test('memories, SOUL.md and skills come over once, and what is there is kept', async () => {
  const project = world({ files });
  const importing = async (...flags) =>
    JSON.parse((await project.cordon(['import', 'hermes', '--json', ...flags])).stdout);
  const plan = await importing('--dry-run');
  expect(plan.carried).toEqual([
    'memories/MEMORY.md: 2 entries',
    'memories/USER.md: 1 entry',
    'SOUL.md',
    'skills: ship',
  ]);
  expect(plan.leftOut.filter(({ why }) => why).map(({ what }) => what)).toEqual([
    'memories/MEMORY.md, entry 2',
    'skills/broken',
    'skills/agents/codex',
  ]);
  expect(JSON.stringify(plan)).not.toContain('4711');
  expect(existsSync(project.path('~/.cordon'))).toBe(false);

  await importing();
  expect(project.read('~/.cordon/skills/ops/ship/references/a.md')).toBe('A');
  const { call, systems } = await residentIn(project, { config: UNCONFINED });
  await call('memory', { action: 'replace', old_text: 'pnpm', content: 'Uses npm' });
  expect(systems[0]).toMatch(
    /Be terse.*- See § 4\n {2}of the lease\n- Uses pnpm\n.*- Is called Zoë.*- ship: About ship/s,
  );

  project.write('~/.cordon/SOUL.md', 'Mine');
  expect((await importing()).carried).toEqual([]);
  expect(project.read('~/.cordon/SOUL.md')).toBe('Mine');
});
