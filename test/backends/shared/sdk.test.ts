import { expect, test } from 'vitest';
import { loadSdk } from '../../../backends/shared/sdk.ts';

test('a missing SDK gives the command that installs it', async () => {
  const name = 'no-such-sdk';
  await expect(loadSdk('vercel', `${name}@1.2.3`, () => import(name))).rejects.toThrow(
    /is not installed. Run `npm install no-such-sdk@1.2.3`/,
  );
});
