// Three members of the contract have two names. A driver may use either.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import local from '../../backends/local/index.ts';
import { registerDriver } from '../../src/runtime/drivers.ts';
import { openSandbox } from '../../src/runtime/index.ts';
import { world } from '../support/world.ts';

/** Opens a sandbox on the local driver, with `members` added to its backend and `traits` to its target. */
async function openWith({ members = {}, traits = {}, options = {} }) {
  const seen = { request: undefined, writes: [] };
  registerDriver('outside', (reader) => ({
    ...local(reader),
    create(request) {
      seen.request = request;
      const backend = local(reader).create(request);
      return {
        start: async () => ({ ...(await backend.start()), ...traits }),
        async spawn() {
          const channel = await backend.spawn();
          seen.writes = vi.spyOn(channel.stdin, 'write').mock.calls;
          return channel;
        },
        stop: () => backend.stop(),
        ...members,
      };
    },
  }));
  const w = world({
    git: false,
    config: { terminal: { backend: 'it', idle: '1s' }, backends: { it: { type: 'outside', sandbox: 'off' } } },
  });
  const sandbox = await openSandbox({ env: w.env, cwd: w.workspace, ...options });
  onTestFinished(() => sandbox.close());
  return { sandbox, seen };
}

test.each(['suspend', 'rest'])('an idle backend has its %s called, as a method', async (name) => {
  const method = vi.fn(async () => {});
  const { sandbox } = await openWith({ members: { [name]: method } });
  await sandbox.exec('true');
  await vi.waitFor(() => expect(method.mock.contexts[0]).toHaveProperty('spawn'), 20_000);
});

test.each([
  { traits: {}, writesAhead: true },
  { traits: { batchWrites: true }, writesAhead: false },
  { traits: { frugal: true }, writesAhead: false },
])('with $traits, a write is made ahead of the next command: $writesAhead', async ({ traits, writesAhead }) => {
  const { sandbox, seen } = await openWith({ traits });
  await sandbox.exec('true');
  await nextTurn();
  await nextTurn();
  expect(String(seen.writes.at(-1)[0]).includes('true')).toBe(!writesAhead);
});

test('a request to attach says so under both names', async () => {
  const { seen } = await openWith({ options: { attachOnly: true } });
  expect(seen.request).toMatchObject({ attachOnly: true, visiting: true });
});
