// What every cloud backend must do, shown against its provider's stand-in.
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { loadDriver } from '../../../../src/runtime/drivers.ts';
import { openSandbox } from '../../../../src/runtime/runtime.ts';
import { waitForJob } from '../../../../src/sessions/detached/follow.ts';
import { collectGarbage, listSandboxes, stopSession } from '../../../../src/sessions/sessions.ts';
import { textOf } from '../../../sessions/support.ts';
import { commitAll, failingTestTask } from '../../../support/agent-task.ts';
import { conformance, WATCHED_ROWS } from '../../../support/conformance.ts';
import { modelServer } from '../../../support/model-server.ts';
import { processesRunning, uniqueSleep } from '../../../support/processes.ts';
import { world } from '../../../support/world.ts';
import { configure, requestFor } from '../requests.ts';

const [MINUTE, DAY] = [60_000, 86_400_000];

export function conformanceOn(type, startStandIn) {
  const prepare = async () => {
    const standIn = await startStandIn();
    const env = { ...standIn.address, ...standIn.credentials };
    return { backend: { type, lease: 10 }, env, remove: () => standIn.close() };
  };
  // Both are about the host's own files, which a cloud sandbox never has.
  conformance(prepare, { maySkip: [...WATCHED_ROWS, 'I3', 'I8'] });
}

/** Gives a function that starts a stand-in, and a project whose backend it is, for one test. */
export const benchFor =
  (type, startStandIn) =>
  async ({ backend = {}, terminal = {}, config = {}, files = {}, credentials = undefined } = {}) => {
    const standIn = await startStandIn();
    onTestFinished(() => standIn.close());
    const project = world({
      files,
      config: { ...config, terminal: { backend: type, ...terminal }, backends: { [type]: backend } },
      env: { ...standIn.address, ...(credentials ?? standIn.credentials) },
    });
    const notices = [];
    const options = { env: project.env, cwd: project.workspace, onNotice: (text) => notices.push(text) };
    const open = async (more = {}) => {
      const sandbox = await openSandbox({ ...options, ...more });
      onTestFinished(() => sandbox.close().catch(() => {}));
      return sandbox;
    };
    /** The driver alone, with nothing above it. */
    const bare = async (request = {}) => {
      const made = configure(await loadDriver(type), backend).create(requestFor(project, request));
      onTestFinished(() => made.stop());
      return made;
    };
    const awake = () => standIn.sandboxes.filter(({ machine }) => machine.running).length;
    return { standIn, project, notices, options, open, bare, awake };
  };

const out = async (sandbox, command) => (await sandbox.exec(command)).stdout;

export function lifeCycleTests(bench) {
  test('an agent makes a failing test pass, and its change and commit come back', async () => {
    const task = failingTestTask();
    const server = await modelServer(task.script);
    const { project, standIn } = await bench({ files: task.files, config: server.config() });
    commitAll(project);
    const run = await project.cordon(['run', '--json', task.prompt]);
    expect(run.exitCode, run.stderr).toBe(0);
    const fixed = project.read(task.source);
    expect(project.read('notes/fix.md')).toContain('The greeting is now');
    // The commit comes as a bundle, and taking it in is the user's step.
    project.git('fetch', '-q', /\S+\.bundle/.exec(run.stderr)[0].replace(/^[`']/, ''), 'HEAD');
    project.git('reset', '-q', 'FETCH_HEAD');
    task.check(JSON.parse(run.stdout), project);
    expect(project.git('show', `HEAD:${task.source}`)).toBe(fixed);
    expect(standIn.sent('upload')).not.toEqual([]);
    expect(standIn.sandboxes).toEqual([]);
  });

  test('a warm command is one request', async () => {
    const { standIn, open } = await bench({ backend: { lease: '10m' } });
    const sandbox = await open();
    await sandbox.exec('true');
    const before = standIn.requests.length;
    for (const word of ['one', 'two', 'three']) expect(await out(sandbox, `echo ${word}`)).toBe(`${word}\n`);
    expect(standIn.requests.slice(before).map(({ route }) => route)).toEqual(['input', 'input', 'input']);
  });

  test('a session hibernates, and wakes with its files, folder and variables', async () => {
    const { standIn, open, options, awake } = await bench();
    const first = await open({ session: 'kept' });
    await first.exec('mkdir ~/deep && cd ~/deep && echo saved >f && export COLOUR=teal');
    await first.close();
    expect([standIn.sandboxes.length, awake()]).toEqual([1, 0]);
    expect(standIn.limitsOf(standIn.sandboxes[0]).keptMs).toBe(7 * DAY);
    expect(await listSandboxes(options)).toMatchObject([{ session: 'kept', state: 'stopped' }]);

    const [second, third] = [await open({ session: 'kept' }), await open({ session: 'kept' })];
    expect(await out(second, 'cat f; echo $COLOUR')).toBe('saved\nteal\n');
    await second.close();
    expect(awake(), 'it is still in use').toBe(1);
    await third.close();
    expect([standIn.sent('create').length, awake()]).toEqual([1, 0]);

    const offline = { session: 'kept', config: { policy: { network: 'none' } } };
    await expect(open(offline)).rejects.toThrow('was made with policy.network open, not none');
    await stopSession('kept', options);
    expect([standIn.sandboxes, standIn.orphans ?? 0]).toEqual([[], 0]);
  });

  test('a detached command is held from here, its changes come back, and its sandbox then sleeps', async () => {
    const { project, options, awake } = await bench();
    const { stdout, stderr } = await project.cordon(['exec', '--detach', 'echo made | tee result; exit 7']);
    expect(stderr).toContain('lost if this machine sleeps');
    expect((await waitForJob(stdout.trim(), options)).ending).toEqual({ status: 'exited', exitCode: 7 });
    expect([project.read('result'), awake()]).toEqual(['made\n', 0]);
    expect(await textOf({ options }, stdout.trim())).toMatch(/^made\n.*Brought back from the sandbox: result/s);
  });

  test('an idle sandbox hibernates, and the next command wakes it', async () => {
    const { standIn, open, awake } = await bench({ terminal: { idle: 1 } });
    const sandbox = await open();
    await sandbox.exec('cd /var/tmp && echo saved >f && export COLOUR=teal');
    await expect.poll(awake).toBe(0);
    expect(standIn.limitsOf(standIn.sandboxes[0]).keptMs).toBe(DAY);
    expect(await out(sandbox, 'cat f; echo $COLOUR')).toBe('saved\nteal\n');
    await sandbox.close();
    expect([standIn.sandboxes, standIn.orphans ?? 0]).toEqual([[], 0]);
  });

  test('a session that the provider stopped under us is woken by the next command', async () => {
    const { standIn, open } = await bench();
    const sandbox = await open({ session: 'kept' });
    const sleep = uniqueSleep();
    const running = sandbox.exec(`echo ran >>~/runs; ${sleep}`);
    await expect.poll(() => processesRunning(sleep)).toHaveLength(1);
    await standIn.stop(standIn.sandboxes[0]);
    expect(await running).toMatchObject({ status: 'lost', exitCode: 125 });
    expect(await out(sandbox, 'cat ~/runs')).toBe('ran\n');
  });

  test.each([
    ['expired', (standIn, sandbox) => standIn.expire(sandbox)],
    ['come back empty', (_, sandbox) => sandbox.machine.remove()],
  ])('a session that has %s is reported, and never passed off', async (_, lose) => {
    const { standIn, open, options, awake } = await bench();
    await (await open({ session: 'kept' })).close();
    await lose(standIn, standIn.sandboxes[0]);
    for (const _attempt of [1, 2])
      await expect(open({ session: 'kept' })).rejects.toThrow(/session kept has expired.*`cordon stop kept`/);
    expect([standIn.sent('create').length, awake()]).toEqual([1, 0]);
    await stopSession('kept', options);
    expect(await out(await open({ session: 'kept' }), 'echo anew')).toBe('anew\n');
  });

  test('a sandbox that expires while it is open is not replaced', async () => {
    const { standIn, bare, awake } = await bench();
    const backend = await bare();
    await backend.start();
    const channel = await backend.spawn();
    await standIn.stop(standIn.sandboxes[0]);
    expect(await channel.closed).toMatch(/has stopped the sandbox/);
    await expect(backend.spawn()).rejects.toThrow(/The sandbox has expired.*files are gone/);
    expect([standIn.sent('create').length, awake()]).toEqual([1, 0]);
  });

  test("a killed Cordon's sandbox ends within minutes, and ps and gc find it and nobody else's", async () => {
    const { standIn, project, options, bare } = await bench();
    const sleep = uniqueSleep();
    const cordon = project.cordon(['exec', sleep]);
    await expect.poll(() => processesRunning(sleep), { timeout: 100_000 }).toHaveLength(1);
    cordon.kill('SIGKILL');
    await cordon;
    const [{ name, labels }] = standIn.sandboxes;
    const { runsMs, keptMs } = standIn.limitsOf(standIn.sandboxes[0]);
    expect([runsMs <= 3.1 * MINUTE, keptMs]).toEqual([true, 0]);

    // Enough for a second page, known by their labels alone.
    for (const id of ['lost1', 'lost2', 'theirs']) await (await bare({ id, owner: 'another store' })).start();
    for (const sandbox of standIn.sandboxes.slice(1, 3)) sandbox.labels['cordon-owner'] = labels['cordon-owner'];
    const ids = [name.split('-').at(-1), 'lost1', 'lost2'];
    expect(await listSandboxes(options)).toMatchObject(ids.map((id) => ({ id, state: 'orphaned' })));
    expect(await collectGarbage(options)).toMatchObject({ complete: true, removed: ids.map((id) => ({ id })) });
    expect(standIn.sandboxes.map((sandbox) => sandbox.labels['cordon-id'])).toEqual(['theirs']);
  });

  test('a file of several pieces goes both ways by the file API, although a request fails', async () => {
    const { standIn, bare } = await bench();
    const backend = await bare();
    await backend.start();
    const chunks = Array.from({ length: 17 }, () => randomBytes(1024 * 1024));
    standIn.fail('upload', 502, { applied: true });
    await backend.upload("/tmp/it's big", Readable.from(chunks));
    const back = await Readable.from(await backend.download("/tmp/it's big")).toArray();
    expect(Buffer.concat(back).equals(Buffer.concat(chunks))).toBe(true);
    expect(standIn.sent('upload')).toHaveLength(3);
    expect(String((await standIn.sandboxes[0].machine.run(['ls', '/tmp'])).stdout)).toBe("it's big\n");
  });
}

export function faultTests(bench, variable) {
  test('missing credentials are named, before any request', async () => {
    const { standIn, open } = await bench({ credentials: {} });
    await expect(open()).rejects.toMatchObject({ code: 'CONFIG', message: expect.stringContaining(variable) });
    expect(standIn.requests).toEqual([]);
  });

  test('a refused token is reported with its fix, and not tried again', async () => {
    const { standIn, project } = await bench();
    const { exitCode, stderr } = await project.cordon(['exec', 'true'], { env: { [variable]: 'revoked-token' } });
    expect(exitCode).toBe(125);
    expect(stderr).toMatch(new RegExp(`^[^\\n]*refused the credentials: .*${variable}[^\\n]*\\n$`));
    expect(stderr).not.toContain('revoked-token');
    expect(standIn.sent('create')).toHaveLength(1);
  });

  test('a 429 is waited out, unless the wait is long', async () => {
    const { standIn, bare } = await bench();
    standIn.fail('create', 429, { headers: standIn.rateLimit(3600) });
    await expect((await bare()).start()).rejects.toThrow(/HTTP 429.*Try again in 3600 seconds/);
    standIn.fail('create', 429, { headers: standIn.rateLimit(1) });
    const began = performance.now();
    await (await bare()).start();
    expect(performance.now() - began).toBeGreaterThan(1000);
    expect([standIn.sent('create').length, standIn.sandboxes.length]).toEqual([3, 1]);
  });

  test.each([
    { status: 502, applied: true, creates: 1 },
    { status: 502, applied: false, creates: 2 },
    { status: 0, applied: true, creates: 1 },
  ])('status $status on a create (applied: $applied) gives one sandbox', async ({ status, applied, creates }) => {
    const { standIn, bare } = await bench();
    standIn.fail('create', status, { applied });
    const backend = await bare();
    expect(await backend.start()).toMatchObject({ resumed: false, workspaceKind: 'copy', textOnly: true });
    expect([standIn.sent('create').length, standIn.sandboxes.length]).toEqual([creates, 1]);
    await backend.stop();
    expect(standIn.sandboxes).toEqual([]);
  });

  test.each([null, 'kept'])('a start that is cancelled leaves nothing (session %s)', async (session) => {
    const { standIn, bare } = await bench();
    const cancel = new AbortController();
    const held = standIn.hold('create');
    const starting = (await bare({ session })).start(cancel.signal);
    const release = await held;
    cancel.abort();
    release();
    await expect(starting).rejects.toMatchObject({ code: 'CANCELLED' });
    expect([standIn.sent('remove').length > 0, standIn.sandboxes]).toEqual([true, []]);
  });

  test('of two that start one new session, the one that gives up does not remove what the other uses', async () => {
    const { standIn, bare } = await bench();
    const cancel = new AbortController();
    const held = standIn.hold('create');
    const first = (await bare({ session: 'kept' })).start(cancel.signal);
    const release = await held;
    const other = await bare({ session: 'kept' });
    const second = other.start();
    cancel.abort();
    release();
    await expect(first).rejects.toMatchObject({ code: 'CANCELLED' });
    await second;
    await other.stop();
    expect(await (await bare({ session: 'kept' })).start()).toMatchObject({ resumed: true });
    expect(standIn.sandboxes).toHaveLength(1);
  });

  test('a command runs once, whatever becomes of the request that carries it', async () => {
    const { standIn, open } = await bench();
    // The first of all carries the shell's own script.
    standIn.fail('input', 502, { applied: true, times: 2 });
    const sandbox = await open();
    for (const [status, applied] of [
      [502, true],
      [503, false],
      [429, false],
      [0, true],
    ]) {
      standIn.fail('input', status, { applied });
      expect(await out(sandbox, `echo ${status} | tee -a ~/runs`)).toBe(`${status}\n`);
      expect(standIn.pendingFaults).toBe(0);
    }
    expect(await out(sandbox, 'cat ~/runs')).toBe('502\n503\n429\n0\n');
  });

  test('a stream that is cut mid-command, again and again, loses and repeats nothing', async () => {
    const { standIn, open } = await bench();
    const sandbox = await open();
    const heard = [];
    async function* stdin() {
      for (let round = 1; round <= 5; round++) {
        yield `${round}\n`;
        await expect.poll(() => heard.join('')).toContain(`end ${round}\n`);
        standIn.cutStreams();
      }
    }
    const command = 'echo ran >>~/runs; while read -r round; do seq 1000; echo end $round; done; cat ~/runs';
    const result = await sandbox.exec(command, { stdin: stdin(), onOutput: ({ text }) => void heard.push(text) });
    const numbers = Array.from({ length: 1000 }, (_, index) => `${index + 1}\n`).join('');
    const rounds = [1, 2, 3, 4, 5].map((round) => `${numbers}end ${round}\n`).join('');
    expect(result).toMatchObject({ status: 'exited', exitCode: 0, stdout: `${rounds}ran\n` });
    expect(standIn.sent('logs').length).toBeGreaterThan(5);
  });
}
