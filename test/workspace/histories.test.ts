// Seeded random histories of one project, which hold Cordon to its rule: it removes or replaces a user's file only once
// those bytes are safe somewhere that it names. histories/model.ts judges them, and docs/testing.md has the long run.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { modelServer } from '../support/model-server.ts';
import { FILES, rules } from './histories/edits.ts';
import { KNOWN } from './histories/known.ts';
import { Model } from './histories/model.ts';
import { Project } from './histories/project.ts';
import { anyStep, commandOf, type Real } from './histories/steps.ts';

const LONG = process.env.CORDON_TEST_STRESS === 'long';
const seed = Number(process.env.CORDON_TEST_SEED ?? 1);
const HISTORIES = Number(process.env.CORDON_TEST_HISTORIES ?? (LONG ? 150 : 5));

const beginning = fc.record({
  rules,
  isCommitted: fc.boolean(),
  large: fc.option(fc.constantFrom(...FILES), { freq: 2 }),
  hasMany: fc.boolean(),
  limits: fc.constantFrom({}, { keep: 2 }, { keep: 5 }, { max_size: '1m' }),
});

/** Gives the means to play a history, and a tally of what the histories came to. */
async function stage() {
  const agent: Real['agent'] = {};
  const server = await modelServer((request) => agent.reply(request));
  const tally: Record<string, number> = {};
  const count = (what: string, times = 1) => {
    tally[what] = (tally[what] ?? 0) + times;
  };

  async function play(first, steps): Promise<void> {
    const project = new Project({ ...server.config(), checkpoints: { max_file_size: '1m', ...first.limits } });
    try {
      count('histories');
      project.edit({ do: 'ignore', rules: first.rules ?? [] });
      for (const path of FILES) project.world.write(path, `${project.newText()}\n`);
      if (first.isCommitted) project.edit({ do: 'commit' });
      if (first.large) project.edit({ do: 'large', path: first.large });
      if (first.hasMany) project.edit({ do: 'many' });
      const model = new Model(project, count);
      model.look('user');
      await fc.asyncModelRun(() => ({ model, real: { project, agent } }), steps);
    } finally {
      project.world.remove();
    }
  }
  return { play, tally };
}

test.each(Object.entries(KNOWN))('nothing is lost when %s', async (_, [first, ...steps]) => {
  await (await stage()).play(first, steps.map(commandOf));
});

test(`nothing is lost in ${HISTORIES} random histories`, { timeout: LONG ? 7_200_000 : 900_000 }, async () => {
  const { play, tally } = await stage();
  const steps = fc.commands([anyStep], { maxCommands: 16, size: 'max' });
  await fc.assert(fc.asyncProperty(beginning, steps, play), { seed, numRuns: HISTORIES, unbiased: true });
  if (LONG) console.log(tally);
  // Histories in which nothing came to pass would prove nothing.
  for (const what of ['versions that Cordon removed or replaced', 'undos held to their tree'])
    expect(tally[what], what).toBeGreaterThan(0);
});
