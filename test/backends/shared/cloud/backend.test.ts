import { expect, onTestFinished, test } from 'vitest';
import { CloudBackend } from '../../../../backends/shared/cloud/backend.ts';
import { LogChannel } from '../../../../backends/shared/cloud/log-channel.ts';
import { describeWith } from '../../../support/needs.ts';
import { world } from '../../../support/world.ts';
import { requestFor } from '../requests.ts';
import { MACHINE_NEEDS, TestMachine } from './machine.ts';

describeWith(MACHINE_NEEDS, 'a cloud backend', () => {
  test('asks once for new shells when a log has passed 256 MiB', async () => {
    const host = await new TestMachine().start();
    onTestFinished(() => host.remove());
    let print = (_text) => true;
    const read = (onText) => new Promise(() => (print = onText));
    const machine = {
      run: async (script) => String((await host.run(['sh', '-c', script])).stdout),
      shell: async () => new LogChannel({ read, end() {} }),
    };
    const request = requestFor(world());
    const backend = new CloudBackend(request, { lease: 60_000 }, async () => ({ create: async () => machine }));
    await backend.start();
    (await backend.spawn()).stdout.resume();
    const mebibyte = '.'.repeat(1024 * 1024);
    for (let count = 0; count < 256; count++) await new Promise((next) => setImmediate(next, print(mebibyte)));
    expect(await backend.refresh()).toBe(false);
    print('.');
    expect([await backend.refresh(), await backend.refresh()]).toEqual([true, false]);
    expect(request.notices).toEqual([expect.stringContaining('renewed')]);
  });
});
