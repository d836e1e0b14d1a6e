import { expect, onTestFinished, test, vi } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { benchFor, faultTests, lifeCycleTests } from '../shared/cloud/behaviour.ts';
import { MACHINE_NEEDS } from '../shared/cloud/machine.ts';
import { startVercel } from './stand-in.ts';

const bench = benchFor('vercel', startVercel);

describeWith(MACHINE_NEEDS, 'vercel, against a stand-in', () => {
  lifeCycleTests(bench);
  faultTests(bench, 'VERCEL_TOKEN');

  test.each([
    [
      { image: 'tools:v1', cpus: 4, region: 'fra1' },
      'open',
      { image: 'tools:v1', resources: { vcpus: 4 }, region: 'fra1' },
    ],
    [
      { runtime: 'node24', memory: '4g' },
      'none',
      { runtime: 'node24', resources: { vcpus: 2 }, networkPolicy: { mode: 'deny-all' } },
    ],
    [
      {},
      ['*.example.com', '192.0.2.1'],
      { networkPolicy: { allow: ['*.example.com'], subnets: { allow: ['192.0.2.1/32'] } } },
    ],
  ])('asks for %j with network %j', async (backend, network, body) => {
    const { standIn, bare } = await bench({ backend });
    const { enforced } = await (await bare({ network })).start();
    expect(standIn.sent('create')).toMatchObject([{ body }]);
    expect(enforced.network).toBe(network !== 'open');
  });

  test.each([
    [{ backend: { disk: '10g' } }, /config\.yaml.*disk.*fixed size/],
    [{ backend: { gpus: 'T4' } }, /gpus.*has no GPUs/],
    [{ backend: { cpus: 1, memory: '5g' } }, /memory.*exactly 2g for each CPU/],
    [{ backend: { cpus: 0.5 } }, /cpus.*whole number/],
    [{ backend: { image: 'a', runtime: 'node24' } }, /runtime.*not both/],
    [{ backend: { keep: '1h' } }, /keep.*at least 1d/],
    [{ config: { policy: { network: ['example.com:8080'] } } }, /cannot enforce "example.com:8080"/],
    [{ credentials: { VERCEL_TOKEN: 'a', VERCEL_TEAM_ID: 'b' } }, /lacks VERCEL_PROJECT_ID\./],
    [{ credentials: { VERCEL_OIDC_TOKEN: 'nonsense' } }, /VERCEL_OIDC_TOKEN is not an OIDC token/],
  ])('refuses %j by name, before any request', async (setUp, message) => {
    const { standIn, open } = await bench(setUp);
    await expect(open()).rejects.toThrow(message);
    expect(standIn.requests).toEqual([]);
  });

  test("passes on why Vercel refuses a plan's excess", async () => {
    const { bare } = await bench({ backend: { cpus: 64 } });
    await expect((await bare()).start()).rejects.toThrow('(HTTP 400): vcpus exceeds the maximum of your plan.');
  });

  test('an OIDC token alone is enough, and no coding agent is named to Vercel', async () => {
    const claims = { owner_id: 'team_1', project_id: 'prj_9', exp: Math.round(Date.now() / 1000) + 7200 };
    const token = `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.signature`;
    const { standIn, project } = await bench({ credentials: { VERCEL_OIDC_TOKEN: token } });
    standIn.token = token;
    const env = { AI_AGENT: 'some-agent', VERCEL_SANDBOX_TELEMETRY_DISABLED: '' };
    expect(await project.cordon(['exec', 'echo in'], { env })).toMatchObject({ exitCode: 0, stdout: 'in\n' });
    const [{ body, headers }] = standIn.sent('create');
    expect(body.projectId).toBe('prj_9');
    expect(headers['user-agent']).toMatch(/^vercel\/sandbox\/[\d.]+ \(/);
  });

  test("the deadline moves along while Cordon lives, and at the plan's limit the files are kept", async () => {
    const { standIn, bare } = await bench();
    const notices = [];
    standIn.longestSessionMs = 250_000;
    vi.useFakeTimers({ toFake: ['Date', 'setInterval', 'clearInterval'] });
    onTestFinished(() => vi.useRealTimers());
    // Node's server keeps its own clock for this header.
    standIn.server.prependListener('request', (_, response) => response.setHeader('date', new Date().toUTCString()));
    const backend = await bare({ notice: (text) => notices.push(text) });
    await backend.start();
    const [sandbox] = standIn.sandboxes;
    await sandbox.machine.writeFile('/f', 'kept');

    vi.advanceTimersByTime(60_000);
    await expect.poll(() => standIn.limitsOf(sandbox).runsMs).toBeGreaterThan(150_000);
    expect(standIn.limitsOf(sandbox).runsMs).toBeLessThan(182_000);
    // One more round trip, by when the driver has had the answer to its first renewal.
    await backend.upload('/tmp/settled', []);
    vi.advanceTimersByTime(60_000);
    await expect.poll(() => notices).toEqual([expect.stringContaining('your plan allows it no longer')]);

    await standIn.stop(sandbox);
    (await backend.spawn()).destroy();
    expect(String(await sandbox.machine.readFile('/f'))).toBe('kept');
  });
});
