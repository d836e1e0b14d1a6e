import { expect, test, vi } from 'vitest';
import { StoredMemory } from '../../../src/agent/memory/stored.ts';
import { residentIn } from '../../support/personal-agent.ts';
import { UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

const add = (content, more = {}) => ({ action: 'add', target: 'memory', content, ...more });
const entriesOf = ({ runtime }) => new StoredMemory(runtime.store).all();
const recalled = async ({ call }, query) =>
  (await call('memory', { action: 'search', query })).entries.map(({ content }) => content);

test('a replaced entry stays as history with its source, and nothing recalls it', async () => {
  const project = world({ config: UNCONFINED });
  const first = await residentIn(project);
  await first.call('memory', add('Port is 8080'), 'Note the first.');
  await first.call('memory', add('Port is 8080'));
  await first.call('memory', { action: 'replace', old_text: 'Port is', content: 'Port is 9090' }, 'It moved.');
  const requestOf = first.runtime.store.db.prepare('SELECT content FROM messages WHERE id = ?').pluck();
  expect(
    entriesOf(first).map(({ content, state, source }) => [content, state, requestOf.get(source.messageId)]),
  ).toEqual([
    ['Port is 8080', 'replaced', 'Note the first.'],
    ['Port is 9090', 'current', 'It moved.'],
  ]);
  const next = await residentIn(project);
  expect(await recalled(next, 'port')).toEqual(['Port is 9090']);
  expect((await next.call('session_search', { query: '8080' })).results).toEqual([]);
  await next.call('session_search', { session_id: first.agent.conversationId, window: 50 });
  expect(JSON.stringify([next.systems, next.agent.messages.filter(({ role }) => role === 'tool')])).not.toContain(
    '8080',
  );
});

test('memory never fills up: what does not fit the prompt is searchable', async () => {
  const project = world({ config: { ...UNCONFINED, memory: { memory_char_limit: 40 } } });
  const operations = [
    'The oldest is about 東京',
    ...Array.from({ length: 50 }, (_, n) => `Fact number ${n}`),
    'x'.repeat(50),
  ].map((text) => add(text));
  expect(await (await residentIn(project)).call('memory', { operations })).toEqual({ success: true });
  const next = await residentIn(project);
  expect(await next.prompt()).toContain('first.\n- Fact number 48\n- Fact number 49\n50 more did not fit');
  expect(await recalled(next, '京')).toEqual(['The oldest is about 東京']);
});

test('nothing crosses from one project or profile to another', async () => {
  const project = world({
    config: UNCONFINED,
    files: { '~/other/file': '', '~/.cordon/profiles/work/config.yaml': '' },
  });
  const first = await residentIn(project);
  await first.call(
    'memory',
    { operations: [add('Local ibex'), add('Shared ibex', { scope: 'profile' })] },
    'About the gnu',
  );
  const onApproval = vi.fn().mockResolvedValueOnce('deny').mockResolvedValueOnce('once');
  const other = await residentIn(project, { cwd: project.path('~/other'), onApproval });
  expect(await other.prompt()).toMatch(/^(?!.*Local ibex).*Shared ibex/s);
  expect(await recalled(other, 'ibex')).toEqual(['Shared ibex']);
  expect((await other.call('memory', { action: 'remove', old_text: 'Local' })).error).toContain('no entry holds');
  expect((await other.call('session_search', { query: 'gnu' })).results).toEqual([]);
  expect((await other.call('session_search', {})).results).toEqual([]);
  expect((await other.call('session_search', { session_id: first.agent.conversationId })).error).toContain(
    'in this project',
  );
  const everywhere = { query: 'gnu', all_projects: true };
  expect(await other.call('session_search', everywhere)).toMatchObject({ status: 'blocked' });
  expect((await other.call('session_search', everywhere)).results).toMatchObject([{ lines: ['About the gnu'] }]);
  expect(await recalled(await residentIn(project, { profile: 'work', config: UNCONFINED }), 'ibex')).toEqual([]);
});

test('a call that cannot be done whole saves nothing', async () => {
  const resident = await residentIn(world({ config: UNCONFINED, env: { SHOP_TOKEN: 'plain-looking-4711' } }));
  await resident.call('memory', { operations: [add('Uses tabs'), add('Uses tabs in Go')] });
  for (const [operation, why] of [
    [add(`The key is ghp_${'a1B2'.repeat(9)}`), 'holds a secret'],
    [add('Log in with plain-looking-4711'), 'holds a secret'],
    [add('Nice\u{e0041}\u{e0042}'), 'invisible'],
    [add(' \n'), 'empty'],
    [add('a'.repeat(10_001)), 'over 10000'],
    [{ action: 'remove', old_text: 'tabs' }, '2 entries'],
    [{ action: 'replace', content: 'x' }, 'needs old_text'],
  ]) {
    expect((await resident.call('memory', { operations: [add('Fine'), operation] })).error).toContain(why);
  }
  await resident.call('memory', { action: 'remove', old_text: 'Uses tabs' });
  expect(entriesOf(resident)).toMatchObject([{ state: 'removed' }, { content: 'Uses tabs in Go', state: 'current' }]);

  const stale = [
    { action: 'remove', id: '2' },
    { action: 'remove', id: '1' },
  ];
  await expect(new StoredMemory(resident.runtime.store).apply(stale)).rejects.toMatchObject({ code: 'CONFLICT' });
  expect(entriesOf(resident)[1].state).toBe('current');
});

test('messages are indexed as they are written, and session_search finds, lists and scrolls', async () => {
  const project = world({ config: UNCONFINED });
  const first = await residentIn(project);
  await first.call('terminal', { command: 'echo "kin""kajou"' }, 'Print it');
  expect(first.runtime.store.db.prepare("SELECT count(*) FROM message_words('kinkajou')").pluck().get()).toBe(1);
  const { call } = await residentIn(project);
  const { results } = await call('session_search', { query: 'kinkajou' }, 'When did we see the kinkajou?');
  expect(results).toMatchObject([{ session_id: first.agent.conversationId, role: 'tool', lines: ['kinkajou'] }]);
  const [{ session_id, match_message_id }] = results;
  const { messages } = await call('session_search', { session_id, around_message_id: match_message_id, window: 1 });
  expect(messages.map(({ content }) => content)).toEqual([
    'terminal: echo "kin""kajou"',
    expect.stringContaining('kinkajou'),
    'Done.',
  ]);
  expect((await call('session_search', {})).results).toMatchObject([{ session_id, title: 'Print it' }]);
  expect((await call('session_search', { query: 'a', after: 'last week' })).error).toContain('ISO date');
});
