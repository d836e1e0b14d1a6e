import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../../support/needs.ts';
import { MACHINE_NEEDS, TestMachine } from './machine.ts';

describeWith(MACHINE_NEEDS, "the stand-ins' machine", () => {
  test('is confined, and a snapshot keeps its files but not its processes', async () => {
    const [first, second] = [new TestMachine(), new TestMachine()];
    onTestFinished(() => Promise.all([first.remove(), second.remove()]));
    await first.start();
    const look = 'pwd; grep CapEff /proc/self/status; grep -c : /proc/net/dev; test -w /usr; echo $?; ls /var/tmp';
    expect(String((await first.run(['sh', '-c', look])).stdout)).toMatch(/^\/root\nCapEff:\s0+\n\d+\n1\n$/);
    await first.writeFile('/data/f', 'kept');
    const sleeping = once(first.spawn(['sleep', '600']), 'exit');
    const snapshot = await first.snapshot();
    onTestFinished(snapshot.remove);
    await first.remove();
    await sleeping;
    await second.start(snapshot);
    expect(String(await second.readFile('/data/f'))).toBe('kept');
    expect(await (await first.start()).readFile('/data/f')).toBeUndefined();
  });
});
