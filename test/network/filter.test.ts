import { expect, test, vi } from 'vitest';
import { createFilter } from '../../src/network/filter.ts';
import { Refusals } from '../../src/network/proxy.ts';

const PUBLIC = '93.184.216.34';
const OWN = '93.184.216.35';
const refused = (text) => ({ why: expect.stringContaining(text) });

test.each([
  { found: [PUBLIC], also: [], verdict: { addresses: [PUBLIC] } },
  { found: ['10.0.0.5', PUBLIC], also: [], verdict: { addresses: [PUBLIC] } },
  { found: ['10.0.0.5'], also: [], verdict: refused('add "10.0.0.5:443" to policy.network') },
  { found: ['10.0.0.5'], also: ['10.0.0.5:80'], verdict: refused('10.0.0.5') },
  { found: ['10.0.0.5', '10.0.0.6'], also: ['10.0.0.6'], verdict: { addresses: ['10.0.0.6'] } },
  { found: ['::ffff:169.254.1.1'], also: [], verdict: refused('"169.254.1.1:443"') },
  { found: ['fd00::1'], also: [], verdict: refused('"[fd00::1]:443"') },
  { found: ['fd00::1'], also: ['[fd00::1]:443'], verdict: { addresses: ['fd00::1'] } },
  { found: [OWN], also: [], verdict: refused("this machine's own") },
])('a listed name at $found, with $also listed too', async ({ found, also, verdict }) => {
  const judge = createFilter(['app.test', ...also], { resolve: async () => found, ownAddresses: () => [OWN] });
  expect(await judge({ host: 'app.test', port: 443 })).toEqual(verdict);
});

test('a name that is not listed is never looked up, even if its address is listed', async () => {
  const resolve = vi.fn(async () => [PUBLIC]);
  const judge = createFilter([PUBLIC], { resolve, ownAddresses: () => [] });
  expect(await judge({ host: 'secret.app.test', port: 443 })).toEqual(refused('add "secret.app.test:443"'));
  expect(resolve).not.toHaveBeenCalled();
});

test('repeated refusals count once, and a flood is cut short and counted', () => {
  const refusals = new Refusals();
  for (let index = 0; index < 150; index++) for (const host of ['same', `h${index}`]) refusals.add({ host, why: '' });
  const taken = refusals.take();
  expect(taken).toHaveLength(101);
  expect(taken.at(-1).why).toContain('51 more');
  expect(refusals.take()).toEqual([]);
});
