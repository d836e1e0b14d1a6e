import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { openConversations } from '../../../src/agent/conversations/conversations.ts';
import { Archive } from '../../../src/agent/memory/archive.ts';
import { openStore } from '../../../src/base/store/store.ts';
import { world } from '../../support/world.ts';

function setUp(...texts) {
  const store = openStore(world({ git: false }).path('~/.cordon'));
  onTestFinished(() => store.close());
  const conversation = openConversations(store, (text) => text).start({
    frontEnd: 'run',
    backend: 'local',
    workspace: '/a',
  });
  for (const content of texts) conversation.append({ role: 'user', content });
  const archive = new Archive(store);
  const find = (query, more = {}) => archive.search({ query, limit: 10, ...more }).flatMap(({ lines }) => lines);
  return { conversation, find };
}

test.each([
  { query: 'cafe', hit: 'Le Café', miss: 'cafeteria' },
  { query: 'CAFÉ', hit: 'cafe\u0301 noir', miss: 'caff' },
  { query: 'strasse lodz', hit: 'Straße in Łódź', miss: 'strasse' },
  { query: 'viet', hit: 'Việt Nam', miss: 'vie' },
  { query: 'ΟΔΟΣ', hit: 'οδός', miss: 'οδ' },
  { query: '猫', hit: '我的猫很好', miss: '我的狗很好' },
  { query: '東京', hit: '明日東京へ行く', miss: '京都の東' },
  { query: 'ガス', hit: 'ｶﾞｽを止める', miss: 'カスを止める' },
  { query: 'docker', hit: '用Docker部署', miss: '部署' },
  { query: '서버', hit: '서버를 재시작', miss: '버스' },
  { query: '🚀', hit: 'go🚀', miss: 'go' },
  { query: 'cats OR dogs', hit: 'cats or dogs', miss: 'cats dogs' },
  { query: 'NOT here', hit: 'not here', miss: 'here' },
  { query: '"open quote', hit: 'an open quote', miss: 'open' },
  { query: 'NEAR(a', hit: 'near(a)', miss: 'a near' },
  { query: 'words:x', hit: 'words: x', miss: 'x' },
  { query: '-rf', hit: 'rm -rf', miss: 'rm' },
  { query: 'src/main.ts', hit: 'see src/main.ts:3', miss: 'main.ts in src' },
  { query: '&&', hit: 'a && b', miss: 'a & b' },
  { query: 'the deplo', hit: 'the deployment', miss: 'then deploy' },
  { query: 'deplo', hit: 'the deployment', miss: 'redeploy' },
])('$query finds $hit, and not $miss', ({ query, hit, miss }) => {
  expect(setUp(miss, `before\n${hit}\nafter`).find(query)).toEqual([hit]);
});

test('any text finds the message that it is', () => {
  const { conversation, find } = setUp();
  const text = fc.oneof(fc.string({ unit: 'grapheme' }), fc.string()).filter((each) => each.trim() !== '');
  const findsItself = fc.property(text, (content) => {
    conversation.append({ role: 'user', content });
    expect(find(content, { limit: 1 })).toEqual([content.trim()]);
  });
  fc.assert(findsItself, { numRuns: 200, seed: 1 });
});

test('tool calls and results are searched as plain text, but not those that recall', () => {
  const { conversation, find } = setUp('Go');
  const toolCalls = [
    { id: 'a', name: 'terminal', arguments: '{"command":"cd x\\nmake okapi"}' },
    { id: 'b', name: 'memory', arguments: '{"content":"tapir"}' },
  ];
  conversation.append({ role: 'assistant', content: '', toolCalls });
  conversation.append({ role: 'tool', toolCallId: 'a', content: '{"output":"one\\nokapi built\\n"}' });
  conversation.append({ role: 'tool', toolCallId: 'b', content: '{"entries":["tapir"]}' });
  expect(find('okapi')).toEqual(['okapi built', 'make okapi']);
  expect(find('okapi', { oldestFirst: true, limit: 1 })).toEqual(['make okapi']);
  expect(find('okapi', { roles: ['tool'] })).toEqual(['okapi built']);
  expect(find('okapi', { before: '2000' })).toEqual([]);
  expect(find('tapir')).toEqual([]);
});

test('a long line is cut around the match, and a backlog is indexed whole', () => {
  const { find } = setUp(...Array(600).fill('hay'), `${'hay '.repeat(5000)}needle ${'hay '.repeat(5000)}`);
  const [line] = find('needle');
  expect(line).toContain('needle');
  expect(line.length).toBeLessThan(250);
});

test.each([' ', 'a '.repeat(600)])('an empty or huge query is refused', (query) => {
  expect(() => setUp().find(query)).toThrow(/The query is/);
});
