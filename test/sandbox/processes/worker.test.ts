// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are shell text
import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createTools } from '../../../src/agent/tools/registry.ts';
import { openSandbox } from '../../../src/runtime/index.ts';
import { processesOf } from '../../../src/sandbox/processes/processes.ts';
import { modelServer } from '../../support/model-server.ts';
import { describeWith } from '../../support/needs.ts';
import { makeWorld, world } from '../../support/world.ts';
import { sharedSandbox, TARGETS, until } from './targets.ts';

const WORKER_KEY = 'worker-key-0123456789';
const OWN_KEY = 'cordons-own-key-0123456789';
// It stands in for a coding agent, and tells only the lengths of what it was given.
const PROBE =
  '#!/bin/sh\necho "key ${#WORKER_KEY} own ${#OWN_KEY} ${#COPIED_KEY} options ${#NODE_OPTIONS}"\n[ -z "$1" ] || echo "$WORKER_KEY"\n';
const GIVEN = `key ${WORKER_KEY.length} own 0 0 options 0\n`;

const filesHolding = (text, folder) =>
  execFileSync('sh', ['-c', 'grep -rlF "$0" "$1" || true', text, folder], { encoding: 'utf8' });

describeWith(['bubblewrap'], 'what a worker is given', () => {
  let here, sandbox;
  beforeAll(async () => {
    here = makeWorld({
      config: {
        workers: { helper: { env: ['WORKER_KEY', 'OWN_KEY', 'COPIED_KEY'] }, planted: { env: ['WORKER_KEY'] } },
        model: { default: 'any', provider: 'custom:own' },
        providers: { own: { api: 'http://127.0.0.1:1/v1', key_env: 'OWN_KEY' } },
      },
    });
    for (const path of ['~/installed/helper', '~/installed/other', 'bin/planted', 'fake/helper'])
      here.write(path, PROBE, { mode: 0o755 });
    mkdirSync(here.path('links'));
    symlinkSync(here.path('~/installed/other'), here.path('links/helper'));
    const PATH = `${here.path('bin')}:${here.path('~/installed')}:${here.env.PATH}`;
    const env = { ...here.env, PATH, WORKER_KEY, OWN_KEY, COPIED_KEY: OWN_KEY };
    sandbox = await openSandbox({ env, cwd: here.workspace, session: 'work' });
  });
  afterAll(async () => {
    await sandbox?.close();
    here.remove();
  });
  async function run(command, options = {}) {
    const { process } = await processesOf(sandbox).start(command.replaceAll('HERE', here.home), options);
    await process.wait();
    return process.poll();
  }

  test.each([
    ['helper', {}],
    ['HERE/installed/helper', { pty: true }],
    ['helper # why', { env: { NODE_OPTIONS: '--require ./mine.js' } }],
  ])("%s gets its own key, and never Cordon's", async (command, options) => {
    const { output, notices } = await run(command, options);
    expect(output).toBe(GIVEN);
    expect(notices).toEqual(['OWN_KEY', 'COPIED_KEY'].map((name) => expect.stringContaining(`${name} was not given`)));
  });

  test.each([
    'true; helper',
    'helper | cat',
    'helper "$(true)"',
    'A=1 helper',
    'helper 2>/dev/null',
    'env helper',
    'planted',
    'fake/helper',
    'HERE/project/fake/helper',
    'HERE/project/links/helper',
  ])('%s gets nothing, and is told why', async (command) => {
    const { output, notices } = await run(command);
    expect([output, notices]).toEqual(['key 0 own 0 0 options 0\n', [expect.stringContaining('were not given')]]);
  });

  test.each(['fake', 'links'])('nor does a look-alike in %s that PATH now finds first', async (folder) => {
    expect((await run('helper', { env: { PATH: `${here.path(folder)}:/usr/bin:/bin` } })).output).toMatch(/^key 0 /);
  });

  test('the key is masked in the output, and is in no later command and no file', async () => {
    const { output } = await run("helper 'show it'", { pty: true });
    expect(output).toMatch(new RegExp(`^${GIVEN}.+\n$`));
    expect(output).not.toContain(WORKER_KEY);
    expect((await sandbox.exec('other')).stdout).toMatch(/^key 0 /);
    expect(filesHolding(WORKER_KEY, here.root)).toBe('');
  });

  test('a sandbox that cannot nest is explained', async () => {
    const { notices } = await run("printf 'bwrap: setting up uid '; sleep 0.1; echo 'map: Permission denied' >&2");
    expect(notices).toContainEqual(expect.stringContaining('--sandbox danger-full-access'));
  });
});

for (const target of TARGETS.slice(2)) {
  describeWith(target.needs, `a worker on ${target.name}`, () => {
    const shared = sharedSandbox(target, {
      config: { workers: { awk: { env: ['WORKER_KEY'] } } },
      env: { WORKER_KEY },
    });

    test('gets its key, if it is installed there', async () => {
      const command = `awk 'BEGIN { print length(ENVIRON["WORKER_KEY"]) }'`;
      const { process } = await processesOf(shared.sandbox).start(command, { pty: true });
      await process.wait();
      expect(process.poll()).toMatchObject({ output: `${WORKER_KEY.length}\n`, notices: [] });
    });
  });
}

// Pi is too large to install for every checkout. CORDON_TEST_PI is the path of its `pi`.
const { CORDON_TEST_PI: PI } = process.env;

test.runIf(PI)(
  'the agent starts the real Pi on a terminal, gives it a task, and stops it',
  { timeout: 180_000 },
  async () => {
    const server = await modelServer(
      [
        { toolCalls: [{ name: 'bash', arguments: { command: 'echo "own ${#OWN_KEY}" >made.txt' } }] },
        'The file is written.',
      ],
      { key: WORKER_KEY },
    );
    const provider = {
      baseUrl: server.url,
      api: 'openai-completions',
      apiKey: 'WORKER_KEY',
      models: [{ id: 'scripted' }],
    };
    const here = world({
      config: { backends: { local: { sandbox: 'required' } }, workers: { pi: { env: ['WORKER_KEY'] } } },
      files: { '.pi-home/models.json': JSON.stringify({ providers: { scripted: provider } }) },
    });
    const quiet = {
      PI_OFFLINE: '1',
      PI_TELEMETRY: '0',
      PI_SKIP_VERSION_CHECK: '1',
      PI_CODING_AGENT_DIR: here.path('.pi-home'),
    };
    const env = { ...here.env, ...quiet, PATH: `${dirname(PI)}:${here.env.PATH}`, WORKER_KEY, OWN_KEY };
    const sandbox = await openSandbox({ env, cwd: here.workspace });
    onTestFinished(() => sandbox.close());
    const tools = createTools(sandbox);
    const command = 'pi --offline --provider scripted --model scripted';
    const { session_id } = (await tools.call('terminal', { command, background: true, pty: true })).result;
    const act = async (action, args = {}) => (await tools.call('process', { action, session_id, ...args })).result;
    const shows = (text) => until(async () => expect((await act('poll')).screen).toContain(text));

    await shows('scripted');
    await act('submit', { data: 'Write the file' });
    await shows('The file is written.');
    expect(server.requests[0]).toMatchObject({
      last: { content: 'Write the file' },
      headers: { authorization: `Bearer ${WORKER_KEY}` },
    });
    expect(here.read('made.txt')).toBe('own 0\n');
    expect((await act('kill')).status).toBe('killed');
    expect(filesHolding(WORKER_KEY, here.root)).toBe('');
  },
);
