import assert from 'node:assert/strict';
import { type Check, sleeper } from '../trial.ts';

export const BACKGROUND_CHECKS: Check[] = [
  {
    id: 'B1',
    title: 'a background child does not hold its command up',
    async run(t) {
      await t.expect(`${sleeper('child')} & echo done`, { stdout: 'done\n', exitCode: 0 });
      await t.until('[ -s child ]');
      assert.ok(await t.isAlive('child'), 'The child was killed');
      await t.out('kill "$(cat child)"');
    },
  },
  {
    id: 'B2',
    title: 'its later output harms nothing',
    async run(t) {
      await t.out('(until [ -e go ]; do sleep 0.02; done; seq 100000 && seq 100000 >&2 && touch printed) &');
      await t.expect('touch go; until [ -e printed ]; do sleep 0.02; done; echo own', { stdout: 'own\n', stderr: '' });
    },
  },
];
