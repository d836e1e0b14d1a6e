import { execFileSync } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { runGateway } from '../../../src/frontends/gateway/gateway.ts';
import { modelServer } from '../../support/model-server.ts';
import { UNCONFINED } from '../../support/sandbox.ts';
import { BOT_TOKEN, COLLEAGUE, OWNER, telegramServer } from '../../support/telegram-server.ts';
import { world } from '../../support/world.ts';

export const PATIENT = { timeout: 100_000 };

/** A project with a model and a bot. `start` runs a gateway in this process, and `spawn` in one of its own. */
export async function withBot(script, { config = {}, env = {}, files = {} } = {}) {
  const [model, telegram] = await Promise.all([modelServer(script), telegramServer()]);
  const project = world({
    config: {
      ...{ ...UNCONFINED, ...model.config(), approvals: { mode: 'manual' }, timezone: 'UTC' },
      gateway: { telegram: { allowed_users: [OWNER, COLLEAGUE], api_root: `${telegram.url}/` } },
      ...config,
    },
    files: { '~/.cordon/.env': `TELEGRAM_BOT_TOKEN=${BOT_TOKEN}\n`, ...files },
    env,
  });
  const logs = [];
  const load = { env: project.env, cwd: project.workspace };

  function start(options = {}) {
    const stopping = new AbortController();
    const log = (text) => void logs.push(text);
    const done = runGateway({ ...load, log, signal: stopping.signal, tickMs: 50, ...options });
    const stop = () => {
      stopping.abort();
      return done;
    };
    onTestFinished(() => stop().catch(() => {}));
    return { done, stop };
  }

  function spawn() {
    const child = project.cordon(['gateway']);
    child.stderr.on('data', (chunk) => logs.push(String(chunk)));
    onTestFinished(async () => {
      child.kill();
      await child;
    });
    return { child };
  }

  /** Read by another process: closing the file here would drop this one's locks on it. */
  const stored = () =>
    execFileSync('sh', ['-c', 'cat state.db*'], { cwd: project.path('~/.cordon'), maxBuffer: 2 ** 28 }).toString(
      'latin1',
    );

  return { model, telegram, project, logs, load, start, spawn, stored };
}
