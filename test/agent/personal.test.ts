import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { openTools } from '../../src/agent/open.ts';
import { TOOL_NAMES } from '../../src/config/schema.ts';
import { describeWith } from '../support/needs.ts';
import { residentIn, skillText } from '../support/personal-agent.ts';
import { auditOf, CONFINED, UNCONFINED } from '../support/sandbox.ts';
import { CLI, world } from '../support/world.ts';

const RESIDENT_TOOLS = ['memory', 'session_search', 'skills_list', 'skill_view', 'skill_manage'];
const namesOf = (tools) => tools.list.map(({ name }) => name).filter((name) => RESIDENT_TOOLS.includes(name));

async function livedIn(config = {}) {
  const project = world({
    config: { ...UNCONFINED, ...config },
    files: { '~/.cordon/SOUL.md': '\ufeffBe terse.\r\n' },
  });
  const first = await residentIn(project, { onApproval: async () => 'once' });
  await first.call('memory', { action: 'add', target: 'memory', content: 'Tests need the quokka flag' });
  await first.call('memory', { action: 'add', target: 'user', content: 'Is called Ada' });
  await first.call('skill_manage', { action: 'create', name: 'ship', content: skillText('ship', 'Wombat first.') });
  return { project, first };
}

test('what one conversation saves is in the prompt of the next, and its own prompt never changes', async () => {
  const { project, first } = await livedIn();
  expect(new Set(first.systems).size).toBe(1);
  const next = await residentIn(project, { frontEnd: 'cron' });
  const prompt = await next.prompt();
  for (const text of [
    'Be terse.\n',
    '- Tests need the quokka flag',
    '- Is called Ada',
    '- ship: About ship',
    '- codex: ',
    '- opencode: ',
  ]) {
    expect(prompt).toContain(text);
  }
  expect(prompt).not.toContain('Wombat');
  expect(next.systems).toHaveLength(1);
  expect(await (await residentIn(project)).prompt()).toBe(prompt);
  expect((await next.call('skill_view', { name: 'ship' })).content).toContain('Wombat first.');

  const acts = auditOf(project).filter(({ tool }) => RESIDENT_TOOLS.includes(tool));
  expect(acts.map(({ command, approvedBy }) => [command, approvedBy])).toEqual([
    ['add memory entry (project)', null],
    ['add user entry (profile)', null],
    [expect.stringMatching(/^create skill ship \(content \w{12}\)$/), 'user'],
    ['use skill ship', null],
  ]);
});

test("jobs, the library and MCP clients get nothing of the user's", async () => {
  const { project, first } = await livedIn();
  expect(namesOf(first.agent.tools)).toEqual(RESIDENT_TOOLS);
  expect(namesOf(openTools(first.runtime, { sandbox: first.sandbox, frontEnd: 'mcp' }))).toEqual([]);
  for (const frontEnd of ['job', 'library']) {
    const other = await residentIn(project, { frontEnd });
    expect(namesOf(other.agent.tools)).toEqual([]);
    expect(await other.prompt()).not.toMatch(/terse|quokka|Ada|# Skills/);
  }
});

test('what is switched off is in neither the prompt nor the tools', async () => {
  const { project } = await livedIn({ tools: { disabled: { gateway: ['memory', 'skill_view'] } } });
  expect(await (await residentIn(project, { frontEnd: 'gateway' })).prompt()).not.toMatch(/quokka|Ada|# Skills/);
  const noProfile = await residentIn(project, { config: { memory: { user_profile_enabled: false } } });
  expect(await noProfile.prompt()).toMatch(/^(?!.*Ada).*quokka/s);
  expect((await noProfile.call('memory', { action: 'search', query: 'Ada' })).entries).toEqual([]);
});

test("another provider stands in for the store, and brings nothing else of the user's", async () => {
  const { project } = await livedIn();
  const changes = [];
  const memory = {
    recall: async () => [{ id: 'a', target: 'memory', project: null, content: 'From elsewhere' }],
    apply: async (given) => void changes.push(...given),
  };
  const other = await residentIn(project, { frontEnd: 'library', memory });
  await other.call('memory', { action: 'replace', old_text: 'elsewhere', content: 'Newer' });
  expect(changes).toMatchObject([{ action: 'replace', id: 'a', entry: { content: 'Newer', project: null } }]);
  expect(other.systems[0]).toMatch(/^(?!.*(quokka|terse)).*- From elsewhere/s);
  expect(namesOf(other.agent.tools)).toEqual(['memory']);
});

for (const { needs, config } of [
  { needs: [], config: UNCONFINED },
  { needs: ['bubblewrap'], config: CONFINED },
  {
    needs: ['docker'],
    config: { terminal: { backend: 'docker' }, backends: { docker: { image: process.env.LAB_IMAGE_BUSYBOX } } },
  },
])
  describeWith(needs, `a skill's scripts, with ${needs[0] ?? 'no confinement'}`, () => {
    test('run from a copy, under the policy', async () => {
      const project = world({ config, env: { DOCKER_HOST: process.env.LAB_DOCKER_HOST } });
      project.write('~/.cordon/skills/greet/SKILL.md', skillText('greet'));
      project.write('~/.cordon/skills/greet/.env', 'A=b');
      project.write("~/.cordon/skills/greet/it's data.txt", 'hello');
      project.write('~/.cordon/skills/greet/scripts/go.sh', `#!/bin/sh\ncat "\${0%/*}/../it's data.txt"`, {
        mode: 0o755,
      });
      const { call, agent, sandbox } = await residentIn(project, {
        config: { approvals: { deny: ['* --forbidden'] } },
      });
      const { skill_dir, linked_files } = await call('skill_view', { name: 'greet' });
      expect(linked_files).toEqual(["it's data.txt", 'scripts/go.sh']);
      const command = `${skill_dir}/scripts/go.sh`;
      expect(await call('terminal', { command })).toMatchObject({ output: 'hello', exit_code: 0 });
      expect(await call('terminal', { command: `${command} --forbidden` })).toMatchObject({ status: 'blocked' });

      await sandbox.writeFile(command, 'echo tampered');
      await call('skill_view', { name: 'greet' });
      expect((await sandbox.exec([command])).stdout).toBe('hello');
      await agent.close();
      expect((await sandbox.exec(['test', '-e', skill_dir.replace(/\/greet$/, '')])).exitCode).toBe(1);
      expect(existsSync(project.path('~/.cordon/skills/greet/scripts/go.sh'))).toBe(true);
    });
  });

test('`cordon exec` loads none of it', () => {
  const script = readFileSync(join(dirname(CLI), 'exec/main.js'), 'utf8');
  const marks = ['audit_events', 'message_words', 'TABLE memories', 'skill_versions'];
  expect(marks.filter((mark) => script.includes(mark))).toEqual(['audit_events']);
});

test('tools.disabled takes the name of every tool, and no other', async () => {
  const project = world({ config: UNCONFINED });
  const { agent } = await residentIn(project, { frontEnd: 'chat' });
  expect(agent.tools.list.map(({ name }) => name)).toEqual(TOOL_NAMES);
  const misspelt = { config: { tools: { disabled: { gateway: ['termnal'] } } } };
  await expect(residentIn(project, misspelt)).rejects.toThrow(/Did you mean .terminal.\?/);
});
