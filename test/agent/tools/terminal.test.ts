import { expect, test } from 'vitest';
import { createTools } from '../../../src/agent/tools/registry.ts';
import { describeWith } from '../../support/needs.ts';
import { sandboxIn, UNCONFINED } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';
import { toolBench } from './tool-bench.ts';

const requests = [];
const bench = toolBench({
  onApproval: async (request) => {
    requests.push(request);
    return request.unconfined ? 'once' : 'deny';
  },
});
const terminal = (args, options = {}) => bench.call('terminal', args, options);

test('both streams come as one text without colour codes, and a failure is a result', async () => {
  const outcome = await bench.tools.call('terminal', {
    command: "printf '\\033[31mout\\033[0m\\n'; echo err >&2; exit 3",
  });
  expect(outcome).toMatchObject({ failed: false, result: { exit_code: 3, error: null } });
  expect(outcome.result.output.split('\n').sort()).toEqual(['', 'err', 'out']);
});

test('the folder and exports carry over, and workdir does not', async () => {
  const start = bench.sandbox.cwd;
  expect(await terminal({ command: 'mkdir a; cd a; export N=7' })).toMatchObject({ cwd: `${start}/a` });
  expect(await terminal({ command: 'pwd', workdir: '..' })).toEqual({
    output: `${start}\n`,
    exit_code: 0,
    error: null,
  });
  expect((await terminal({ command: 'echo $N; pwd' })).output).toBe(`7\n${start}/a\n`);
});

test('a timeout says so', async () => {
  const result = await terminal({ command: 'sleep 300', timeout: '0.2' });
  expect(result).toMatchObject({ exit_code: 124, status: 'timed_out', error: expect.stringMatching(/Timed out/) });
});

test('output is live, and the signal stops the command', async () => {
  const stop = new AbortController();
  const result = await terminal(
    { command: 'echo up; sleep 300' },
    { signal: stop.signal, onOutput: () => stop.abort() },
  );
  expect(result).toMatchObject({ output: 'up\n', exit_code: 130, status: 'cancelled' });
});

test.each([
  ['echo key >> ~/.ssh/authorized_keys', /^Blocked by policy.*\.ssh\/authorized_keys.*\(rule /],
  ['git reset --hard', /^Not approved/],
])('%s comes back with its reason', async (command, error) => {
  expect(await terminal({ command })).toMatchObject({
    exit_code: -1,
    status: 'blocked',
    error: expect.stringMatching(error),
  });
});

test('long output keeps its ends, and the rest stays in a private file until the tools close', async () => {
  const tools = createTools(bench.sandbox);
  const { output, full_output_path: path } = (await tools.call('terminal', { command: 'seq 100000' })).result;
  expect(output).toMatch(/^1\n2\n.*characters left out.*\n100000\n$/s);
  expect(output.length).toBeLessThan(31_000);
  expect(await bench.call('read_file', { path, offset: 50_000, limit: 1 })).toMatchObject({ content: '50000|50000' });
  expect((await terminal({ command: `ls -l ${path}` })).output).toMatch(/^-rw-------/);
  await tools.close();
  await expect(bench.sandbox.readFile(path)).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('what is saved of a flood is bounded', async () => {
  const { full_output_path: path } = await terminal({ command: 'yes | head -c 20000000; echo end' });
  const saved = await bench.sandbox.readFile(path);
  expect(saved.length).toBeLessThan(4_100_000);
  expect(saved.subarray(-4).toString()).toBe('end\n');
});

describeWith(['bubblewrap'], 'unconfined', () => {
  test('the person sees the reason, and the command then runs outside', async () => {
    bench.write({ 'outside.sh': `echo x > ${bench.world.root}/outside\n` });
    expect((await terminal({ command: 'sh outside.sh' })).exit_code).not.toBe(0);
    const result = await terminal({ command: 'sh outside.sh', unconfined: true, reason: 'It writes a report' });
    expect(result.exit_code).toBe(0);
    expect(requests.at(-1)).toMatchObject({ unconfined: true, detail: expect.stringContaining('It writes a report') });
    expect(bench.world.read(`${bench.world.root}/outside`)).toBe('x\n');
  });
});

test('a command that is cancelled at its prompt is not said to have run in part', async () => {
  const stop = new AbortController();
  const onApproval = () => new Promise(() => stop.abort());
  const tools = createTools(await sandboxIn(world({ config: UNCONFINED }), { onApproval }));
  const { result } = await tools.call('terminal', { command: 'git push --force' }, { signal: stop.signal });
  expect(result).toMatchObject({ status: 'cancelled', error: expect.stringMatching(/^Not approved/) });
});
