import { afterAll, beforeAll, vi } from 'vitest';
import { openSandbox } from '../../../src/runtime/index.ts';
import { sshLab } from '../../support/ssh-lab.ts';
import { makeWorld } from '../../support/world.ts';

export const PATIENCE = { timeout: 60_000, interval: 25 };
export const until = (check) => vi.waitFor(check, PATIENCE);

export const TARGETS = [
  { name: 'local', needs: [], backend: () => ({ backend: { type: 'local', sandbox: 'off' } }) },
  { name: 'confined', needs: ['bubblewrap'], backend: () => ({ backend: { type: 'local', sandbox: 'required' } }) },
  { name: 'docker', needs: ['docker'], backend: () => ({ backend: { type: 'docker', image: 'cordon-lab:debian' } }) },
  { name: 'ssh', needs: ['ssh'], backend: () => sshLab() },
];

/** A world whose config chooses the target. `folder` is the target's workspace as this machine sees it. */
export function worldOn(target, { config = {}, env = {}, files = {} } = {}) {
  const { backend, workspace, remove } = target.backend();
  const made = makeWorld({
    files,
    config: { ...config, terminal: { backend: 'it', ...config.terminal }, backends: { it: backend } },
    env: { ...(target.name === 'docker' && { DOCKER_HOST: process.env.LAB_DOCKER_HOST }), ...env },
  });
  return {
    ...made,
    folder: workspace ?? made.workspace,
    open: (options = {}) => openSandbox({ env: made.env, cwd: made.workspace, ...options }),
    remove() {
      remove?.();
      made.remove();
    },
  };
}

/** One sandbox for all the tests of a suite. */
export function sharedSandbox(target, options = {}) {
  const shared = {};
  beforeAll(async () => {
    shared.world = worldOn(target, options);
    shared.sandbox = await shared.world.open();
  });
  afterAll(async () => {
    await shared.sandbox?.close();
    shared.world.remove();
  });
  return shared;
}

/** Polls until the output holds the text, and resolves to all that came. */
export async function outputUntil(process, expected) {
  let output = '';
  await until(() => {
    output += process.poll().output;
    if (!output.includes(expected)) throw new Error(`No ${JSON.stringify(expected)} in ${JSON.stringify(output)}`);
  });
  return output;
}
