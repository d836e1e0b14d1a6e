import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { type Check, rejectsWith } from '../trial.ts';

export const LIFECYCLE_CHECKS: Check[] = [
  {
    id: 'L1',
    title: 'a sandbox lives between opening and closing',
    run: (t) =>
      t.withAnother({}, async (other) => {
        await other.expect('echo alive', { stdout: 'alive\n' });
        await other.sandbox.close();
        await other.sandbox.close();
        await rejectsWith(other.exec('true'), 'CLOSED');
        await rejectsWith(other.sandbox.readFile('f'), 'CLOSED');
      }),
  },
  {
    id: 'L4',
    title: 'closing while commands run',
    async run(t) {
      // The length of the sleep names these processes, wherever the first sandbox can see them from.
      const sleep = `sleep 3${randomBytes(3).readUIntBE(0, 3)}`;
      await t.withAnother({}, async (other) => {
        await other.out(`${sleep} &`);
        let running = 0;
        const calls = [1, 2].map(() => other.exec(`echo up; ${sleep}`, { onOutput: () => void running++ }));
        await t.until(() => running === calls.length);
        await other.sandbox.close();
        for (const call of calls) assert.equal((await call).status, 'cancelled');
      });
      await t.until(`! { cat /proc/[0-9]*/cmdline | tr '\\0' ' '; ps -A -o args; } | grep -q '[s]${sleep.slice(1)}'`);
    },
  },
];
