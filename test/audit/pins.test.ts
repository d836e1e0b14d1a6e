import { expect, onTestFinished, test, vi } from 'vitest';
import { openAuditLog } from '../../src/audit/log.ts';
import { refusePinnedPrune } from '../../src/audit/prune.ts';
import { startProgram } from '../../src/base/host/spawn.ts';
import { load, refusal } from '../config/support.ts';
import { describeWith } from '../support/needs.ts';
import { world } from '../support/world.ts';
import { collector } from './collector.ts';
import { intent, outcome } from './samples.ts';
import { audit } from './support.ts';

vi.mock('../../src/base/host/spawn.ts', { spy: true });

const DAY = 86_400_000;
const pinned = (pins, config = undefined) =>
  world({ git: false, config, files: { '~/machine.yaml': JSON.stringify({ audit: pins }) } });

describeWith(['logger'], 'pinned syslog', () => {
  test("uses the system's logger whatever PATH says, and a dead socket is said", async () => {
    const w = pinned({ forward: 'syslog' });
    w.write('~/bin/logger', '#!/bin/sh\n', { mode: 0o755 });
    const settings = await load(w, { env: { PATH: w.path('~/bin') } });
    // The real program, but on a socket of the test's, where nothing listens.
    const real = Object(await vi.importActual('../../src/base/host/spawn.ts')).startProgram;
    vi.mocked(startProgram).mockImplementationOnce((program, args, options) =>
      real(program, ['--socket-errors=off', '--socket', w.path('~/dead'), ...args], options),
    );
    const { log, notices } = audit({ ...settings.audit, env: settings.env });
    log.begin(intent(), outcome());
    await log.close();
    const { calls, results } = vi.mocked(startProgram).mock;
    expect([calls.at(-1)[0], results.at(-1).value.exitCode]).toEqual([expect.stringMatching(/^(\/usr)?\/bin\//), 1]);
    expect(notices).toEqual([expect.stringContaining(w.path('~/machine.yaml'))]);
  });
});

test('a pinned collector holds against the config, CORDON_HOME and variables, and is never silent', async () => {
  const [server, other] = [await collector(), await collector()];
  const otlp = { url: server.url, required: false, headers: { 'X-Team': `\${TEAM}` } };
  const w = pinned({ otlp }, { audit: { otlp: { url: other.url } } });
  const settings = await load(w, { env: { TEAM: 'red', http_proxy: other.url, HTTP_PROXY: other.url } });
  expect(settings.notices).toEqual([expect.stringContaining('pins the collector')]);
  expect(settings.policy.layers.at(-1).read.deny).toEqual([w.path('~/machine.yaml')]);
  expect(settings.audit.otlp).toEqual(otlp);
  expect((await load(w, { env: { CORDON_HOME: w.path('~/other') } })).audit.otlp).toEqual(otlp);

  const warn = vi.spyOn(process, 'emitWarning').mockReturnValue();
  onTestFinished(() => warn.mockRestore());
  server.answer = () => ({ status: 500 });
  const log = openAuditLog(audit().store, { ...settings.audit, env: settings.env, redact: String });
  log.begin(intent(), outcome());
  await log.close();
  expect([server.requests.length, other.requests.length]).toEqual([1, 0]);
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/HTTP 500.*machine\.yaml/), 'CordonWarning']]);
});

test('under a pin, only what is older than the pinned retention can be pruned', async () => {
  const prune = async (pins, days) => refusePinnedPrune((await load(pinned(pins))).audit, Date.now() - days * DAY);
  await expect(prune({ forward: 'syslog' }, 999)).rejects.toThrow('nothing may be pruned');
  await expect(prune({ forward: 'syslog', retention: '90d' }, 89)).rejects.toThrow('--older-than 90d');
  await expect(prune({ forward: 'syslog', retention: '90d' }, 90)).resolves.toBeUndefined();
  await expect(prune({ trace: true }, 0)).resolves.toBeUndefined();
  expect(await refusal(pinned({}, { audit: { retention: '1s' } }), {})).toContain('retention');
});
