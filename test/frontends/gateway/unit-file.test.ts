import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { CLI, world } from '../../support/world.ts';
import { PATIENT } from './harness.ts';

test("the systemd unit's command starts a gateway with no Telegram, which ends cleanly on SIGTERM", async () => {
  const { home, path, workspace } = world();
  const unit = readFileSync(new URL('../../../examples/cordon-gateway.service', import.meta.url), 'utf8');
  const setting = (key) => new RegExp(`^${key}=(.*)$`, 'm').exec(unit)[1].replaceAll('%h', home);
  mkdirSync(path('~/.local/bin'), { recursive: true });
  symlinkSync(CLI, path('~/.local/bin/cordon'));
  symlinkSync(process.execPath, path('~/.local/bin/node'));

  const [program, ...args] = setting('ExecStart').split(' ');
  const env = { HOME: home, PATH: setting('Environment=PATH') };
  const gateway = execa(program, args, { cwd: setting('WorkingDirectory'), env, extendEnv: false, reject: false });
  onTestFinished(() => void gateway.kill());
  let log = '';
  gateway.stderr.on('data', (chunk) => {
    log += chunk;
  });
  await expect.poll(() => log, PATIENT).toContain('it only runs schedules');
  expect(log).toContain(`in ${workspace}`);
  gateway.kill('SIGTERM');
  expect((await gateway).exitCode).toBe(0);
});
