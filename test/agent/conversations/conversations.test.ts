import { expect, onTestFinished, test } from 'vitest';
import { openConversations } from '../../../src/agent/conversations/conversations.ts';
import { createRedactor } from '../../../src/base/secrets/redact.ts';
import { openStore } from '../../../src/base/store/store.ts';
import { world } from '../../support/world.ts';

const ORIGIN = { frontEnd: 'run', backend: 'local', workspace: '/srv/app' };
const SECRET = 'dummy"value\\0123456789';
const user = (content) => ({ role: 'user', content });

function open() {
  const store = openStore(world({ git: false }).path('~/.cordon'));
  onTestFinished(store.close);
  const rows = () => store.db.prepare('SELECT * FROM messages ORDER BY id').all();
  return { ...openConversations(store, createRedactor([SECRET])), rows };
}

test('a conversation comes back as it was written', () => {
  const { start, resume } = open();
  const messages = [
    user('héllo\0 😀'),
    {
      role: 'assistant',
      content: '',
      toolCalls: [{ id: 'c', name: 't', arguments: '{"a": "cut' }],
      replay: [{ s: 1 }],
    },
    { role: 'tool', toolCallId: 'c', content: '{"n": 1.0}' },
  ];
  const conversation = start(ORIGIN);
  for (const message of messages) conversation.append(message);
  expect(resume(conversation.id.slice(0, 5)).messages).toEqual(messages);
});

test('secrets reach no column, and JSON stays valid', () => {
  const { start, resume, list, rows } = open();
  const json = JSON.stringify({ text: `a\n${SECRET}\nb` });
  const conversation = start(ORIGIN);
  conversation.append(user(`use ${SECRET}`));
  const toolCalls = [{ id: 'c', name: 't', arguments: json }];
  conversation.append({ role: 'assistant', content: SECRET, toolCalls, replay: { thinking: SECRET } });
  conversation.append({ role: 'tool', toolCallId: 'c', content: json });
  const [, reply, result] = resume(conversation.id).messages;
  conversation.compact(`saw ${SECRET}`, 0);

  expect(JSON.stringify([rows(), list()])).not.toContain('0123456789');
  expect(JSON.parse(reply.toolCalls[0].arguments)).toEqual({ text: 'a\n[redacted]\nb' });
  expect(JSON.parse(result.content)).toEqual({ text: 'a\n[redacted]\nb' });
  expect(reply.replay).toBeUndefined();
});

test('compaction changes what is resumed, and keeps the originals', () => {
  const { start, resume, rows } = open();
  const first = start(ORIGIN);
  for (const text of ['1', '2', '3']) first.append(user(text));
  first.compact('up to 1', 2);
  const second = resume(first.id);
  expect(second.messages).toEqual(['up to 1', '2', '3'].map(user));
  second.append(user('4'));
  second.compact('up to 2', 2);
  expect(resume(first.id).messages).toEqual(['up to 2', '3', '4'].map(user));
  expect(rows().map(({ content }) => content)).toEqual(['1', '2', '3', 'up to 1', '4', 'up to 2']);
});

test('two writers cannot interleave one conversation', () => {
  const { start, resume } = open();
  const first = start(ORIGIN);
  first.append(user('1'));
  resume(first.id).append(user('2'));
  expect(() => first.append(user('3'))).toThrow(/continued somewhere else/);
  expect(resume(first.id).messages).toEqual(['1', '2'].map(user));
});

test('the list has the latest first, and nothing that was never used', () => {
  const { start, list, resume } = open();
  const [a, b] = [start(ORIGIN), start({ ...ORIGIN, workspace: '/srv/other' }), start(ORIGIN)];
  a.append(user(' fix\nthe tests'));
  b.append(user('other'));
  a.append(user('more'));
  expect(list().map(({ title }) => title)).toEqual(['fix the tests', 'other']);
  expect(list({ limit: 1 })).toMatchObject([{ id: a.id, ...ORIGIN }]);
  expect(list({ workspace: '/srv/other' })).toMatchObject([{ id: b.id }]);
  expect(() => resume('%')).toThrow(/no conversation "%"/);
  expect(() => resume('')).toThrow(/Give more of the id/);
});

test("what was typed comes back without Cordon's asides to the model", () => {
  const { start, typed } = open();
  const { append } = start({ ...ORIGIN, frontEnd: 'chat' });
  const said = ['[WIP] fix it', '[1, 2]', '[Your reply was cut off.]', '[The user put back: ["a"]]\ntry again'];
  for (const text of said) append(user(text));
  expect(typed({ workspace: ORIGIN.workspace, limit: 10 })).toEqual(['try again', '[1, 2]', '[WIP] fix it']);
});
