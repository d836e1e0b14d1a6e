import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { call, commitAll, failingTestTask } from '../../support/agent-task.ts';
import { modelServer } from '../../support/model-server.ts';
import { describeWith } from '../../support/needs.ts';
import { jsonLines, world } from '../../support/world.ts';

async function scripted(script, options = {}) {
  const server = await modelServer(script);
  return { server, project: world({ ...options, config: { ...server.config(), ...options.config } }) };
}

async function makesTheTestPass(backend) {
  const task = failingTestTask();
  const { project } = await scripted(task.script, {
    files: task.files,
    env: { DOCKER_HOST: process.env.LAB_DOCKER_HOST },
    config: { terminal: { backend }, backends: { docker: { image: process.env.LAB_IMAGE } } },
  });
  commitAll(project);
  const run = await project.cordon(['run', '--json', task.prompt]);
  expect(run.exitCode, run.stderr).toBe(0);
  task.check(JSON.parse(run.stdout), project);

  const entries = jsonLines(await project.cordon(['audit', '--json']));
  expect(new Set(entries.map((entry) => entry.backend))).toEqual(new Set([backend]));
  expect(entries.map(({ tool }) => tool)).toEqual(
    expect.arrayContaining(['terminal', 'search_files', 'read_file', 'write_file']),
  );
  expect(entries.find(({ tool }) => tool === 'terminal').origin).toMatchObject({
    agent: 'cordon run',
    conversation: JSON.parse(run.stdout).conversationId,
  });
  expect(entries.find(({ tool }) => tool === 'patch').writes).toEqual([project.path(task.source)]);
}

test('the agent makes a failing test pass and commits, on local', () => makesTheTestPass('local'));

describeWith(['docker'], 'with only the backend changed', () => {
  test('it does the same in a container', () => makesTheTestPass('docker'));
});

test('only the answer is on stdout, nothing can steer the terminal, and an idle stdin is no obstacle', async () => {
  const server = await modelServer([
    { text: 'Wait\x1b[2J', ...call('write_file', { path: 'f\x1b[1m', content: '\x1b]0;title\x07\n' }) },
    'Done\x1b[31m\r\nnow',
  ]);
  const run = await world({ env: server.env }).cordon(['run', '--model', 'named', 'say', 'hi'], { stdin: 'pipe' });
  expect(run).toMatchObject({ exitCode: 0, stdout: 'Done\\e[31m\nnow\n' });
  expect(run.stderr).toMatch(/Wait\\e\[2J\n> write_file f\\e.*\+\\e\]0;title.*2 turns, 200 tokens in, 20 out/s);
  expect(run.stderr).not.toContain('\x1b');
  expect(server.requests[0]).toMatchObject({ model: 'named', last: { content: 'say hi' } });
});

test.each([
  [['--max-turns', '2'], { limit: 'turns', turns: 2 }],
  [['--token-budget', '50'], { limit: 'tokens', turns: 1 }],
])('%j exits with 1', async (flags, expected) => {
  const { project } = await scripted(() => call('terminal', { command: 'true' }));
  const run = await project.cordon(['run', '--json', ...flags, 'go']);
  expect(run.exitCode).toBe(1);
  expect(JSON.parse(run.stdout)).toMatchObject({ status: 'limit_reached', ...expected });
  expect(run.stderr).toContain(flags[0]);
});

test.each([
  [['go'], /OPENAI_API_KEY/],
  [['--max-turns', '0', 'go'], /above 0/],
  [[' '], /task is empty/],
])('%j is refused before the backend is tried', async (words, error) => {
  const project = world();
  const env = { DOCKER_HOST: `unix://${project.root}/no.sock` };
  const run = await project.cordon(['run', '--backend', 'docker', ...words], { env });
  expect(run).toMatchObject({ exitCode: 125, stdout: '', stderr: expect.stringMatching(error) });
});

test.each([
  ['SIGINT', { exitCode: 130 }, /interrupted the command/],
  ['SIGKILL', { signal: 'SIGKILL' }, /outcome is unknown/],
])('after %s in a command, the conversation resumes and the command is not run again', async (signal, ending, told) => {
  const { project } = await scripted([
    call('terminal', { command: 'echo x >> ran; touch up; sleep 300' }),
    ({ messages }) => messages[2].content,
  ]);
  const running = project.cordon(['run', 'go']);
  await expect.poll(() => existsSync(project.path('up'))).toBe(true);
  running.kill(signal);
  const first = await running;
  expect(first).toMatchObject(ending);

  const resumed = await project.cordon([
    'run',
    '--resume',
    /Conversation (\w+)/.exec(first.stderr)[1],
    'what happened?',
  ]);
  expect(resumed).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(told) });
  expect(project.read('ran')).toBe('x\n');
});
