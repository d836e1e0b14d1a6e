import { expect, test } from 'vitest';
import { LogChannel } from '../../../../backends/shared/cloud/log-channel.ts';

const MIB = 1024 * 1024;
const processWith = (more) => ({ write: async () => {}, fate: async () => undefined, end() {}, ...more });

test('a reader that falls behind holds the memory down, and still gets each piece once', async () => {
  const pieces = Array.from({ length: 100 }, (_, index) => `${index} `.padEnd(MIB, '.'));
  let sentAll = false;
  const channel = new LogChannel(
    processWith({
      read: async (onText) => {
        sentAll = pieces.every((piece) => onText(piece));
      },
      fate: async () => (sentAll ? 'it ended' : undefined),
    }),
  );
  await new Promise(setImmediate);
  expect(channel.stdout.readableLength).toBe(64 * MIB);
  const text = Buffer.concat(await channel.stdout.toArray()).toString();
  expect([text.length, text.match(/\d+/g).map(Number)]).toEqual([100 * MIB, [...pieces.keys()]]);
  expect(await channel.closed).toBe('it ended');
});

test('a write that fails for good ends the channel and the process, and nothing after it is sent', async () => {
  const [written, ended] = [[], []];
  const channel = new LogChannel(
    processWith({
      read: () => new Promise(() => {}),
      write: async (text) => {
        written.push(text);
        throw new Error('No way through.');
      },
      end: () => ended.push(true),
    }),
  );
  channel.stdin.write('one\n');
  await new Promise((sent) => channel.stdin.write('two\n', sent));
  channel.destroy();
  expect([await channel.closed, written, ended]).toEqual(['No way through', ['one\n'], [true]]);
});

test.each([
  ['its stream is cut', async () => {}],
  ['a write is refused', () => new Promise(() => {})],
])('what a process printed before it ended is still read when %s', async (_, firstRead) => {
  let reads = 0;
  const channel = new LogChannel(
    processWith({
      read: async (onText) => (reads++ === 0 ? firstRead() : void onText('the ending')),
      write: () => Promise.reject(new Error('No such process.')),
      fate: async () => 'it ended',
    }),
  );
  channel.stdin.write('ping\n');
  expect(await channel.closed).toBe('it ended');
  expect((await channel.stdout.toArray()).join('')).toBe('the ending');
});
