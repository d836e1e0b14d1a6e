import { expect, onTestFinished, test, vi } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { benchFor, faultTests, lifeCycleTests } from '../shared/cloud/behaviour.ts';
import { MACHINE_NEEDS } from '../shared/cloud/machine.ts';
import { startDaytona } from './stand-in.ts';

const bench = benchFor('daytona', startDaytona);
const image = 'node:22-bookworm';

describeWith(MACHINE_NEEDS, 'daytona, against a stand-in', () => {
  lifeCycleTests(bench);
  faultTests(bench, 'DAYTONA_API_KEY');

  test.each([
    [
      { image, cpus: 2, memory: '5120m', disk: '10g', region: 'eu' },
      'open',
      { buildInfo: { dockerfileContent: `FROM ${image}\n` }, cpu: 2, memory: 5, disk: 10, target: 'eu' },
    ],
    [{ image, gpus: 'h100:2' }, 'none', { gpu: 2, gpuType: ['H100'], networkBlockAll: true }],
    [{ image, gpus: 1 }, ['192.0.2.1', '192.0.2.2'], { gpu: 1, networkAllowList: '192.0.2.1/32,192.0.2.2/32' }],
    [{}, ['*.example.com', 'example.org'], { domainAllowList: '*.example.com,example.org' }],
  ])('asks for %j with network %j', async (backend, network, body) => {
    const { standIn, bare } = await bench({ backend });
    const { enforced } = await (await bare({ network })).start();
    expect(standIn.sent('create')).toMatchObject([{ body }]);
    expect(enforced.network).toBe(network !== 'open');
  });

  test.each([
    [{ backend: { cpus: 0.5 } }, /config\.yaml.*cpus.*whole number/],
    [{ backend: { image, memory: '1500m' } }, /memory.*whole gigabytes/],
    [{ backend: { image: 'node\nRUN id' } }, /image.*expected an image/],
    [{ backend: { image, gpus: 'H100:0' } }, /gpu.*such as H100:2/],
    [{ backend: { image, gpus: 1 } }, /cannot hold a session/],
    [{ config: { policy: { network: ['example.com:443'] } } }, /cannot enforce "example.com:443"/],
    [{ config: { policy: { network: ['example.com', '192.0.2.1'] } } }, /both names and addresses/],
    [{ credentials: { DAYTONA_JWT_TOKEN: 'alone' } }, /DAYTONA_ORGANIZATION_ID/],
  ])('refuses %j by name, before any request', async (setUp, message) => {
    const { standIn, open } = await bench(setUp);
    await expect(open({ session: 'kept' })).rejects.toThrow(message);
    expect(standIn.requests).toEqual([]);
  });

  test.each([
    [{ tier: 2 }, /tiers 1 and 2/],
    [{ ignored: ['domainAllowList'] }, /did not apply policy.network/],
  ])('a network setting that is not applied (%j) is never gone without', async (server, message) => {
    const { standIn, bare } = await bench();
    Object.assign(standIn, server);
    await expect((await bare({ network: ['example.com'] })).start()).rejects.toThrow(message);
    expect([standIn.sent('create').length, standIn.sandboxes]).toEqual([1, []]);
  });

  test('cancelling does not wait for an image to be built', async () => {
    const { standIn, bare } = await bench({ backend: { image } });
    standIn.build = new Promise(() => {});
    const cancel = new AbortController();
    const starting = (await bare()).start(cancel.signal);
    await expect.poll(() => standIn.sandboxes).toHaveLength(1);
    cancel.abort();
    await expect(starting).rejects.toMatchObject({ code: 'CANCELLED' });
    expect(standIn.sandboxes).toEqual([]);
  });

  test('an image that cannot be built is reported with the reason, and removed', async () => {
    const { standIn, bare } = await bench({ backend: { image } });
    standIn.build = new Promise(() => {});
    const refused = expect((await bare()).start()).rejects.toThrow('manifest unknown');
    await expect.poll(() => standIn.sandboxes).toHaveLength(1);
    Object.assign(standIn.sandboxes[0], { state: 'build_failed', errorReason: 'manifest unknown' });
    await refused;
    expect(standIn.sandboxes).toEqual([]);
  });

  test("a shell whose start seemed lost is removed, and so is each shell's log before hibernating", async () => {
    const { standIn, open } = await bench();
    standIn.fail('exec', 502, { applied: true });
    const sandbox = await open({ session: 'kept' });
    expect((await sandbox.exec('echo up')).stdout).toBe('up\n');
    await sandbox.close();
    expect(standIn.sent('exec').length).toBeGreaterThan(1);
    expect(standIn.sandboxes).toMatchObject([{ state: 'stopped', sessions: new Map() }]);
  });

  test('a reply does not wait for the next heartbeat when its last bytes come alone, which the SDK holds back', async () => {
    const { standIn, open } = await bench({ backend: { lease: '1h' } });
    const sandbox = await open();
    standIn.lastPiece = 2;
    expect((await sandbox.exec('echo whole')).stdout).toBe('whole\n');
    standIn.lastPiece = 0;
  });

  test('a sandbox with no shell open is kept awake, and one with a GPU is not suspended', async () => {
    const { standIn, bare, awake } = await bench({ backend: { image, gpus: 1 } });
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => vi.useRealTimers());
    const notices = [];
    const backend = await bare({ notice: (text) => notices.push(text) });
    await backend.start();
    vi.advanceTimersByTime(60_000);
    await expect.poll(() => standIn.sent('extend')).toHaveLength(1);
    await backend.suspend();
    expect([awake(), notices]).toEqual([1, [expect.stringContaining('GPU cannot sleep')]]);
  });

  test("the SDK's own look at the environment has no say in the region or in telemetry", async () => {
    const { standIn, bare } = await bench();
    onTestFinished(() => vi.unstubAllEnvs());
    vi.stubEnv('DAYTONA_TARGET', 'elsewhere').stubEnv('DAYTONA_OTEL_ENABLED', 'true');
    vi.stubEnv('OTEL_EXPORTER_OTLP_ENDPOINT', standIn.url);
    await (await bare()).start();
    const [{ body, headers }] = standIn.sent('create');
    expect([body.target, headers.traceparent, process.env.DAYTONA_OTEL_ENABLED]).toEqual([
      undefined,
      undefined,
      'true',
    ]);
  });
});
