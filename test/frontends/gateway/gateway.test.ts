import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { call } from '../../support/agent-task.ts';
import { auditOf } from '../../support/sandbox.ts';
import { BOT_TOKEN, COLLEAGUE, OWNER, STRANGER } from '../../support/telegram-server.ts';
import { PATIENT, withBot } from './harness.ts';

const echo = ({ last }) => `You said: ${last.content}`;
const runsIt = ({ last }) =>
  last.role === 'user' ? call('terminal', { command: last.content }) : `Result: ${last.content}`;
const heard = (model) => model.requests.filter(({ last }) => last.role === 'user').map(({ last }) => last.content);
const files = { 'old/a': 'a', 'older/a': 'a' };

test('only listed users are heard, each in a private conversation of their own', async () => {
  const config = { tools: { disabled: { gateway: ['patch'] } } };
  const { telegram, model, logs, start } = await withBot(echo, { config });
  start();
  telegram.say(STRANGER, 'let me in');
  telegram.say(OWNER, 'in a group', { chat: { id: -5, type: 'group' } });
  telegram.say(OWNER, undefined, { sticker: {} });
  telegram.say(OWNER, 'one');
  telegram.say(OWNER, 'two');
  await telegram.message('You said: two');
  telegram.say(COLLEAGUE, 'three');
  await telegram.message('You said: three');

  expect(telegram.textsTo(OWNER).filter((text) => !text.startsWith('Note:'))).toEqual([
    'Only text can be read here.',
    'You said: one',
    'You said: two',
  ]);
  expect(new Set(telegram.messages.map(({ chat_id }) => chat_id))).toEqual(new Set([OWNER, COLLEAGUE]));
  expect(model.requests.map(({ messages }) => messages.length)).toEqual([1, 3, 1]);
  expect(logs).toContain(`Ignoring telegram user ${STRANGER}, who is not listed.`);
  expect(model.requests[0].toolNames).toEqual(expect.arrayContaining(['terminal', 'cronjob']));
  expect(model.requests[0].toolNames).not.toContain('patch');
});

test("the chat's slash commands work, and need no model", async () => {
  const { telegram, model, start } = await withBot(echo);
  start();
  for (const text of ['/start', '/help@cordon_bot', '/stop', '/usag']) telegram.say(OWNER, text);
  await telegram.message('Did you mean /usage?');
  await telegram.message('This is Cordon');
  await telegram.message('Nothing is running.');
  expect(await telegram.message('/undo [NUMBER]')).toMatchObject({ entities: [{ type: 'pre' }] });
  expect(telegram.commands.map(({ command }) => command)).toEqual(expect.arrayContaining(['new', 'audit', 'stop']));
  expect(model.requests).toEqual([]);
});

test.each([
  { why: 'nobody is listed', config: { gateway: { telegram: { allowed_users: [] } } }, error: 'allowed_users' },
  { why: 'there is no token', token: ' ', error: 'TELEGRAM_BOT_TOKEN is not set' },
  { why: 'the token is malformed', token: 'my/../bot', error: 'is not a bot token' },
  { why: 'the token is wrong', token: '1:revoked-token', error: /Unauthorized\. Check the bot's token/ },
  {
    why: 'commands would get the token',
    config: { terminal: { env_passthrough: ['TELEGRAM_BOT_TOKEN'] } },
    error: 'env_passthrough',
  },
])('it refuses to start when $why', async ({ config, token, error }) => {
  const { start, project, telegram } = await withBot(echo, { env: token ? { TELEGRAM_BOT_TOKEN: token } : {} });
  expect(project.read('~/.cordon/config.yaml')).toContain(telegram.url);
  await expect(start({ config }).done).rejects.toThrow(error);
});

test('a long answer arrives whole, in order and as text, through rate limits and outages', async () => {
  const answer = `<b>*_[x](https://example.com)_*</b> ${'👩‍👩‍👧‍👦é'.repeat(900)} the end`;
  const { telegram, start, logs } = await withBot([answer, 'Lost.', 'Heard.']);
  telegram.faults.getUpdates = ['drop', { code: 502, description: 'Bad Gateway' }];
  telegram.faults.sendMessage = [
    { code: 429, description: 'Too Many Requests', parameters: { retry_after: 0 } },
    'drop',
  ];
  start();
  telegram.say(OWNER, 'go');
  await telegram.message('the end');
  const pieces = telegram.messages.filter(({ text }) => !text.startsWith('Note:'));
  expect(pieces.map(({ text }) => text).join('')).toBe(answer);
  expect(pieces.map(({ text }) => /^[<👩é]/u.test(text))).toEqual([true, true, true]);
  for (const piece of pieces) {
    expect(piece).toEqual({
      chat_id: OWNER,
      message_id: piece.message_id,
      text: piece.text,
      link_preview_options: { is_disabled: true },
    });
  }

  telegram.faults.sendMessage = [{ code: 403, description: 'Forbidden: bot was blocked by the user' }];
  telegram.say(OWNER, 'again');
  telegram.say(OWNER, 'and again');
  await telegram.message('Heard.');
  expect(logs.join('\n')).toMatch(/not delivered.*blocked by the user/);
});

test('the token reaches no log, no store, no model and no command', async () => {
  const { telegram, model, logs, start, stored } = await withBot(runsIt);
  telegram.faults.getMe = ['drop', { code: 500, description: `No route for /bot${BOT_TOKEN}/getMe` }];
  const gateway = start();
  telegram.say(OWNER, `env; echo pasted ${BOT_TOKEN}`);
  await telegram.message('pasted [redacted]');
  await gateway.stop();
  expect(model.requests[1].last.content).toContain('PATH=');
  expect(logs.join('\n')).toContain('No route for');
  const everything = JSON.stringify([logs, model.requests.map(({ body }) => body), telegram.messages]) + stored();
  expect(everything.includes(BOT_TOKEN.split(':')[1])).toBe(false);
});

test('a button answers one command, for one user, once', async () => {
  const { telegram, project, start } = await withBot(runsIt, { files });
  start();
  const padding = 'x'.repeat(3000);
  telegram.say(OWNER, `: start ${padding}; rm -rf old`);
  const first = await telegram.message('Folder');
  expect(await telegram.press(STRANGER, first, 'Allow once')).toBeUndefined();
  expect(await telegram.press(COLLEAGUE, first, 'Allow once')).toBe('That question is for somebody else.');
  expect(existsSync(project.path('old'))).toBe(true);
  expect(await telegram.press(OWNER, first, 'Allow once')).toBe('Allow once');
  await telegram.message('"exit_code":0');
  expect((await telegram.message('Answer: Allow once')).reply_markup).toBeUndefined();

  telegram.say(OWNER, 'rm -rf older');
  const second = await telegram.message('| rm -rf older');
  expect(await telegram.press(OWNER, first, 'Allow once')).toBe('That question is no longer open.');
  await telegram.press(OWNER, second, 'Deny');
  await telegram.message('The user did not approve it');
  expect(['old', 'older'].map((name) => existsSync(project.path(name)))).toEqual([false, true]);
  const removals = auditOf(project).filter(({ command }) => command?.includes('rm -rf'));
  expect(removals.map(({ approvedBy, blockedBy }) => approvedBy ?? blockedBy)).toEqual(['user', 'approval']);
});

test('a long command is shown whole before its buttons, which die with the turn; a longer one is refused', async () => {
  const words = (count) => Array.from({ length: count }, (_, index) => `w${index}`).join(' ');
  const script = [9000, 1500].map((count) => call('terminal', { command: `rm -rf old; : ${words(count)}` }));
  const { telegram, project, model, start } = await withBot(script, { files });
  start();
  telegram.say(OWNER, 'go');
  await expect.poll(() => telegram.messages.some((message) => message.reply_markup), PATIENT).toBe(true);
  const pieces = telegram.messages.filter(({ entities }) => entities);
  expect(model.requests[1].last.content).toContain('too long to show whole');
  expect(pieces.map(({ text }) => text).join('')).toContain(`rm -rf old; : ${words(1500)}\n`);
  expect(pieces.findIndex((message) => message.reply_markup)).toBe(pieces.length - 1);

  telegram.say(OWNER, '/stop');
  await telegram.message('Stopped.');
  expect(await telegram.press(OWNER, pieces.at(-1), 'Allow once')).toBe('That question is no longer open.');
  expect(existsSync(project.path('old'))).toBe(true);
});

test('a question that nobody answers expires, which means no', async () => {
  const config = { approvals: { mode: 'manual', timeout: 1 } };
  const { telegram, project, start } = await withBot(runsIt, { files, config });
  start();
  telegram.say(OWNER, 'rm -rf old');
  await telegram.message('Nobody answered in 1 s');
  expect(existsSync(project.path('old'))).toBe(true);
});

test('/stop ends the turn, ahead of the queue', async () => {
  const { telegram, model, start } = await withBot([{ text: 'Thinking', afterText: 'stall' }, echo]);
  start();
  telegram.say(OWNER, 'slow');
  await expect.poll(() => model.requests.length, PATIENT).toBe(1);
  telegram.say(OWNER, 'next');
  telegram.say(OWNER, '/stop');
  await telegram.message('next');
  expect(telegram.textsTo(OWNER)).toContain('Stopped.');
});

test('after a kill, no message is lost, none runs twice, and the old buttons are dead', async () => {
  const script = (request) => (request.last.content === 'rm -rf old' ? runsIt(request) : echo(request));
  const { telegram, model, project, start, spawn } = await withBot(script, { files });
  const { child } = spawn();
  const risky = telegram.say(OWNER, 'rm -rf old');
  const question = await telegram.message('| rm -rf old');
  const queued = telegram.say(OWNER, 'queued');
  await expect.poll(telegram.unconfirmed, PATIENT).toBe(0);
  child.kill('SIGKILL');
  await child;

  // As Telegram does when the confirmation never reached it.
  for (const update of [risky, queued]) telegram.push(update);
  telegram.say(OWNER, 'while down');
  start();
  await telegram.message('You said: while down');
  expect(await telegram.press(OWNER, question, 'Allow once')).toBe('That question is no longer open.');
  expect(heard(model)).toEqual(['rm -rf old', 'queued', 'while down']);
  expect(model.requests[1].messages[0].content).toBe('rm -rf old');
  expect((await telegram.message('is not run again')).text).toContain('rm -rf old');
  expect(existsSync(project.path('old'))).toBe(true);
});

test('a second gateway stands by, then sends what the first could not, on the backend that was chosen', async () => {
  const config = { backends: { local: { sandbox: 'off' }, other: { type: 'local', sandbox: 'off' } } };
  const { telegram, model, logs, start } = await withBot(echo, { config });
  const first = start();
  telegram.say(OWNER, '/backend other');
  await telegram.message('Commands now run on other');
  start();
  await expect.poll(() => logs.join('\n'), PATIENT).toContain('Another gateway is serving telegram');
  telegram.faults.sendMessage = Array(1000).fill({ code: 502, description: 'Bad Gateway' });
  telegram.say(OWNER, 'one');
  await expect.poll(() => logs.join('\n'), PATIENT).toContain('Bad Gateway');
  expect(telegram.conflicts).toEqual([]);
  await first.stop();
  telegram.faults.sendMessage = [];
  telegram.say(OWNER, '/backend');
  await telegram.message('Commands run on other');
  expect(telegram.textsTo(OWNER).filter((text) => text === 'You said: one')).toHaveLength(1);
  expect(heard(model)).toEqual(['one']);
});
