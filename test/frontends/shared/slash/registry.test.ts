import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { openConversations } from '../../../../src/agent/conversations/conversations.ts';
import { openConversation } from '../../../../src/agent/conversations/live.ts';
import { createSlashRegistry } from '../../../../src/frontends/shared/slash/registry.ts';
import { call } from '../../../support/agent-task.ts';
import { modelServer } from '../../../support/model-server.ts';
import { describeWith } from '../../../support/needs.ts';
import { world } from '../../../support/world.ts';
import '../../../workspace/copying.ts';

/** A message that starts with `$` has the model run it. */
const obedient = ({ last }) => {
  const command = last.role === 'user' && /^\$ (.*)/m.exec(last.content)?.[1];
  return command ? call('terminal', { command }) : `Saw ${last.content}`;
};

async function talk({ config = {}, files = {}, extra = [] } = {}) {
  const server = await modelServer(obedient, { models: ['scripted', 'other'] });
  const project = world({ files, config: { ...server.config(), approvals: { mode: 'manual' }, ...config } });
  const env = { ...project.env, DOCKER_HOST: `unix://${project.root}/no-docker.sock` };
  const commands = createSlashRegistry(extra);
  async function open(options = {}) {
    const conversation = await openConversation({ frontEnd: 'chat', env, cwd: project.workspace, ...options });
    onTestFinished(() => conversation.close());
    async function say(message, agrees = true) {
      const reply = await commands.run(message, {
        conversation,
        signal: new AbortController().signal,
        confirm: async () => agrees,
      });
      return 'text' in reply ? reply.text : (await conversation.send(reply.prompt)).answer;
    }
    return { conversation, say };
  }
  return { server, project, open, ...(await open()) };
}

test('tells commands from messages, and takes commands from other parts', async () => {
  const review = {
    name: 'review',
    usage: 'FILE',
    summary: 'review a file',
    run: (file) => ({ prompt: `Review ${file}` }),
  };
  const { say } = await talk({ extra: [review], config: { tools: { disabled: ['patch'] } } });
  expect(await say('/HELP')).toMatch(/^\/review FILE +review a file$/m);
  expect(await say('/review a b')).toBe('Saw Review a b');
  expect(await say('/etc/hosts is wrong')).toBe('Saw /etc/hosts is wrong');
  expect(await say('/tools')).toMatch(/^terminal +Run a shell command\.$/m);
  expect(await say('/tools')).not.toMatch(/^patch/m);
  await expect(say('/modle')).rejects.toThrow('Did you mean /model?');
  await expect(say('/new idea: use a queue')).rejects.toThrow('takes no arguments');
  expect(() => createSlashRegistry([{ ...review, name: 'new' }])).toThrow('Two commands are named /new');
});

test('/model keeps the conversation and the shell, and /usage counts each model', async () => {
  const { server, say } = await talk({ config: { prices: { other: { input: 10, output: 100 } } } });
  await say('$ export WORD=kept');
  expect(await say('/model')).toContain('It offers: other, scripted.');
  await expect(say('/model a nowhere')).rejects.toThrow('Unknown model provider');
  await say('/model other');
  expect(await say('$ echo $WORD')).toContain('kept');
  expect(server.requests.at(-1)).toMatchObject({ model: 'other', messages: { length: 7 } });
  expect(await say('/usage')).toMatch(/main +scripted +2 +200 +0 +20 +no price\nmain +other +2 +200 +0 +20 +0\.0040/);
});

test('/backend moves the conversation, and a failed move changes nothing', async () => {
  const { server, conversation, say } = await talk({
    config: { backends: { plain: { type: 'local', sandbox: 'off' } } },
  });
  await say('/model other');
  await say('$ export WORD=kept');
  const { id } = conversation;
  await expect(say('/backend docker')).rejects.toThrow('no-docker.sock');
  await expect(say('/backend plane')).rejects.toThrow('plain');
  expect(await say('$ echo "<$WORD>"')).toContain('<kept>');

  expect(await say('/backend plain')).toMatch(/now run on plain.*checks only/);
  expect(await say('$ echo "<$WORD>"')).toContain('<>');
  const { system, messages, model } = server.requests.at(-1);
  expect([model, conversation.id]).toEqual(['other', id]);
  expect(system).toContain('Backend: plain');
  expect(messages.at(-3).content).toContain('a new sandbox, on plain');
  expect(await say('/audit')).toMatch(/export WORD.*echo.*echo/s);
});

test('/compress shortens, /new starts afresh, and the old conversation can be resumed', async () => {
  const { server, conversation, say, open } = await talk();
  expect(await say('/compress')).toContain('too short');
  for (const word of ['one', 'two', 'three']) await say(word);
  expect(await say('/compress')).toContain('Shortened');
  const { id, messages } = conversation;
  expect(await say('/new')).toContain(id);
  expect(await say('/usage')).toContain('No tokens');
  await say('hello');
  expect(server.requests.at(-1).messages).toHaveLength(1);
  expect((await open({ resume: id })).conversation.messages).toEqual(messages);
  expect((await open({ resume: true })).conversation.id).toBe(conversation.id);
  await expect(open({ resume: 'zz' })).rejects.toThrow('There is no conversation');
});

test("/audit shows this conversation's entries and nobody else's", async () => {
  const { say, open } = await talk({ files: { 'old/a': '' } });
  await (await open()).say('$ echo theirs');
  await say('$ rm -rf old');
  await say('$ echo mine');
  expect(await say('/audit')).toMatch(/rm -rf old.*echo mine/s);
  expect(await say('/audit')).not.toContain('theirs');
  expect(await say('/audit 1')).not.toContain('rm -rf');
  expect(await say('/audit blocked')).toMatch(/blocked by approval +rm -rf old\n.*blocked write/);
  await expect(say('/audit all')).rejects.toThrow('Write /audit');
});

test('a conversation does one thing at a time, and closing it cancels the turn', async () => {
  const { conversation, say } = await talk();
  let turn: Promise<unknown>;
  await new Promise((started) => {
    turn = conversation.send('$ echo on; sleep 300', {
      onEvent: ({ type }) => void (type === 'tool_output' && started(type)),
    });
  });
  await expect(say('/new')).rejects.toMatchObject({ code: 'CONFLICT' });
  await conversation.close();
  expect(await turn).toMatchObject({ status: 'cancelled' });
  await expect(say('hello')).rejects.toMatchObject({ code: 'CLOSED' });
});

test('/diff shows a turn, /undo takes it back and tells the model, and a second /undo restores it', async () => {
  const { project, say } = await talk({ files: { 'a.txt': 'one\n' } });
  await say('$ echo two > a.txt; touch b.txt');
  expect(await say('/diff')).toMatch(/-one\n\+two.*2 files changed/s);
  expect(await say('/undo')).toContain('restored a.txt');
  expect([project.read('a.txt'), existsSync(project.path('b.txt'))]).toEqual(['one\n', false]);
  expect(await say('and now?')).toMatch(/put these files back.*a\.txt.*and now\?/s);
  await say('/undo');
  expect(project.read('a.txt')).toBe('two\n');
  await expect(say('/undo all')).rejects.toThrow("a checkpoint's number");
});

describeWith(['bubblewrap'], 'on a copy of the workspace', () => {
  const config = { terminal: { backend: 'copy' }, backends: { copy: { type: 'copying-local' } } };

  test("a turn sees the user's edits, and its own are on the host when it ends", async () => {
    const { project, say } = await talk({ config, files: { 'a.txt': 'one\n' } });
    await say('/tools');
    project.write('a.txt', 'edited\n');
    await say('$ cp a.txt b.txt');
    expect(project.read('b.txt')).toBe('edited\n');
  });
});

test('/NAME uses a skill', async () => {
  const manifest = '---\nname: release\ndescription: Cuts a release.\n---\nTag it.\n';
  const { say } = await talk({ files: { '~/.cordon/skills/release/SKILL.md': manifest } });
  expect(await say('/release 1.2')).toMatch(/Load the skill release.*\n1\.2/);
});

test("a bare --resume passes over other people's conversations, and one from elsewhere gets a notice", async () => {
  const { conversation, open, project } = await talk();
  const { start } = openConversations(conversation.runtime.store, (text) => text);
  const stored = (frontEnd, workspace = project.workspace) => {
    const { id, append } = start({ frontEnd, backend: 'local', workspace });
    append({ role: 'user', content: 'hello' });
    return id;
  };
  const [mine, elsewhere] = [stored('chat'), stored('chat', '/srv/other')];
  for (const frontEnd of ['cron', 'gateway', 'job', 'library']) stored(frontEnd);
  const notices = [];
  const onNotice = (text) => notices.push(text);
  expect((await open({ resume: true, onNotice })).conversation.id).toBe(mine);
  expect(notices).toEqual([]);
  await open({ resume: elsewhere, onNotice });
  expect(notices).toEqual([expect.stringContaining('begun in /srv/other')]);
});
