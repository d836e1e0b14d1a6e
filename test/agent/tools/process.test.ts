import { expect, test } from 'vitest';
import { createTools } from '../../../src/agent/tools/registry.ts';
import { sharedSandbox, TARGETS, until } from '../../sandbox/processes/targets.ts';

const shared = sharedSandbox(TARGETS[0], { config: { approvals: { deny: ['forbidden*'] } } });
const call = async (name, args, options) => (await createTools(shared.sandbox).call(name, args, options)).result;

test('a process is started, answered, waited for and read', async () => {
  const command = 'seq 300; read -r name; echo "hello $name"; exit 4';
  const { session_id, status } = await call('terminal', { command, background: true, pty: true, timeout: 0.001 });
  const act = (action, args = {}, options = {}) =>
    call('process_manage', { action, session_id: session_id.slice(0, 10), ...args }, options);
  expect(status).toBe('running');
  expect(await act('wait', { timeout: 0 })).toMatchObject({ status: 'timeout' });
  expect(await act('wait', {}, { signal: AbortSignal.abort() })).toMatchObject({ status: 'interrupted' });
  await until(async () => expect((await act('log')).total_lines).toBe(300));
  await act('poll');
  await act('submit', { data: 'you' });
  expect(await act('wait')).toMatchObject({ status: 'exited', exit_code: 4, output: 'you\nhello you\n' });
  expect(await act('log', { offset: 9, limit: 2 })).toMatchObject({ output: '10\n11', total_lines: 302 });
  expect(await act('log')).toMatchObject({ offset: 102, lines: 200 });
  expect(await act('kill')).toMatchObject({ status: 'already_exited', exit_code: 4 });
  expect(await act('write', { data: 'late' })).toMatchObject({ error: 'Nothing was sent.' });
  expect((await call('process', { action: 'list' })).processes).toMatchObject([{ session_id, command, exit_code: 4 }]);
});

test('a flood gives its end, within the limit, and says what was left out', async () => {
  const { session_id } = await call('terminal', { command: 'seq 100000; sleep 600', background: true });
  const act = (action) => call('process', { action, session_id }, { maxChars: 100 });
  await until(async () => expect((await act('log')).output).toMatch(/^[\d\n]{80,100}100000$/));
  expect(await act('kill')).toMatchObject({
    status: 'killed',
    output: expect.stringMatching(/^[\d\n]{93}100000\n$/),
    hint: expect.stringContaining('came before'),
  });
});

test.each([
  ['terminal', { command: 'forbidden', background: true }, { status: 'blocked', exit_code: -1 }],
  ['terminal', { command: 'true', pty: true }, { error: expect.stringContaining('needs background') }],
  ['process', { action: 'poll', session_id: 'nope' }, { status: 'not_found' }],
  ['process', { action: 'poll', session_id: 'proc_' }, { error: expect.stringContaining('several') }],
  ['process', { action: 'poll' }, { error: expect.stringContaining('needs a session_id') }],
])('%s %j is refused with the reason', async (name, args, expected) => {
  for (const _ of [1, 2]) await call('terminal', { command: 'true', background: true });
  expect(await call(name, args)).toMatchObject(expected);
});
