import { expect, test } from 'vitest';
import { site } from '../../network/site.ts';
import { describeWith } from '../../support/needs.ts';
import { auditOf, CONFINED, sandboxIn } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

describeWith(['bubblewrap'], 'the hosts of a command', () => {
  test('under a host list are those that the proxy let through, and not the relay', async () => {
    const { port } = await site();
    const sandboxed = world({
      config: { ...CONFINED, policy: { network: [`localhost:${port}`, `127.0.0.1:${port}`] } },
    });
    const sandbox = await sandboxIn(sandboxed);
    expect((await sandbox.exec(`curl -s localhost:${port}`)).stdout).toBe('hello\n');
    await sandbox.exec('true');
    const entries = auditOf(sandboxed).filter(({ tool }) => tool === 'exec');
    expect(entries.map(({ observed }) => observed.hosts)).toEqual([[`localhost:${port}`], []]);
  });

  // The reports are made up here, so nothing connects anywhere.
  test.for([
    ['none', ['192.0.2.1:81'], []],
    ['open', [], ['192.0.2.1:81']],
  ])(
    'with the network %s, a direct connection is listed once, as stopped or not',
    async ([network, stopped, hosts]) => {
      const sandbox = await sandboxIn(world({ config: { ...CONFINED, policy: { network } } }));
      const event = { kind: 'connect', host: '192.0.2.1:81' };
      const judgement = await sandbox.judge({ kind: 'command', script: 'true' });
      const found = sandbox.watcher.replay([event, event], judgement, { tool: 'exec', state: sandbox.state });
      expect([found.stopped.map(({ subject }) => subject), found.observed.hosts]).toEqual([stopped, hosts]);
    },
  );
});
