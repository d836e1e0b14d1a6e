import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, commitAll, failingTestTask, seeing } from '../../support/agent-task.ts';
import { modelServer } from '../../support/model-server.ts';
import { describeWith } from '../../support/needs.ts';
import { jsonLines, world } from '../../support/world.ts';

const CASES = [
  { transport: 'chat_completions', provider: 'deepseek', model: 'deepseek-v4-pro' },
  { transport: 'responses', provider: 'openai', model: 'gpt-6-sol' },
  { transport: 'anthropic_messages', provider: 'anthropic', model: 'claude-opus-5-5' },
];

function treeOf({ workspace }) {
  const names = readdirSync(workspace, { recursive: true, encoding: 'utf8' }).filter((name) => !/^\.git\b/.test(name));
  return names.sort().map((name) => {
    const stats = statSync(join(workspace, name));
    return [name, stats.mode, stats.isFile() && readFileSync(join(workspace, name), 'utf8')];
  });
}

/** The first run mends the code and saves a memory, with a summary on the way. The second tidies up and checks. */
function scriptFor(task, memory) {
  const [runTest, search, read, patch, writeNote] = task.script;
  const steps = [
    runTest,
    search,
    read,
    patch,
    // The context is nearly full, by this count.
    { ...call('memory', { action: 'add', target: 'memory', content: memory }), usage: { input: 190_000 } },
    writeNote,
    'Mended.',
    call('terminal', { command: 'rm draft.txt && sh test.sh' }),
    seeing(({ output }) => `It says ${output.trim()}.`),
  ];
  return (request) => {
    if (request.tools.length === 0) return 'The greeting was patched.';
    const step = steps.shift();
    const reply = typeof step === 'function' ? step(request) : step;
    const thinking = `thought-${request.index}`;
    if (typeof reply === 'string') return { thinking, text: reply };
    return { ...reply, thinking, text: 'Next.', toolCalls: reply.toolCalls.map((each) => ({ ...each, thinking })) };
  };
}

async function runResumeAndUndo(backend, { transport, provider, model }) {
  const task = failingTestTask();
  const memory = `The project's word is ${randomBytes(4).toString('hex')}.`;
  const server = await modelServer(scriptFor(task, memory), { provider });
  const { model: choice, providers } = server.config(transport);
  const project = world({
    files: task.files,
    env: { DOCKER_HOST: process.env.LAB_DOCKER_HOST },
    config: {
      model: { ...choice, default: model, context_length: 200_000 },
      providers,
      terminal: { backend },
      backends: { docker: { image: process.env.LAB_IMAGE } },
    },
  });
  commitAll(project);
  project.write('draft.txt', 'Never committed.\n');
  const before = treeOf(project);
  const succeed = async (...args) => {
    const run = await project.cordon(args);
    expect(run.exitCode, run.stderr).toBe(0);
    return run;
  };

  const first = await succeed('run', task.prompt);
  const [summary, afterSummary] = server.requests.slice(5);
  expect(summary.last.content).toContain('FAIL: wanted');
  expect(afterSummary.messages[0].content).toContain('The greeting was patched.');
  // Reasoning from before the summary is in what was kept, where Claude would refuse it.
  expect(afterSummary.messages[1].role).toBe('assistant');
  expect(JSON.stringify(afterSummary.body).includes('thought-')).toBe(transport !== 'anthropic_messages');

  const second = await succeed('run', '--resume', /Conversation (\w+)/.exec(first.stderr)[1], 'tidy up and check');
  expect(second.stdout).toBe('It says PASS.\n');
  const last = server.requests.at(-1);
  expect([afterSummary, last].map(({ system }) => system.includes(memory))).toEqual([false, true]);
  expect(last.messages.map(({ content }) => content)).toContain('Mended.');
  expect(JSON.stringify(last.body)).toContain(`thought-${last.index - 1}`);
  expect(server.rejections).toEqual([]);
  expect(project.git('status', '--porcelain')).toBe(` M ${task.source}\n?? notes/\n`);

  const turns = jsonLines(await succeed('undo', '--list', '--json')).filter(({ kind }) => kind === 'turn');
  expect(turns).toHaveLength(2);
  await succeed('undo', String(Math.min(...turns.map(({ id }) => id))));
  expect(treeOf(project)).toEqual(before);
}

const NAME = 'a failing test is mended across a summary and a --resume, then undone: $transport';

test.each(CASES)(NAME, (each) => runResumeAndUndo('local', each));

describeWith(['docker'], 'in a container', () => {
  test.each(CASES)(NAME, (each) => runResumeAndUndo('docker', each));
});
