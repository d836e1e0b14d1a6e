import { onTestFinished } from 'vitest';
import docker from '../../backends/docker/index.ts';
import local from '../../backends/local/index.ts';
import { registerDriver } from '../../src/runtime/drivers.ts';
import { openSandbox } from '../../src/runtime/index.ts';
import { world } from '../support/world.ts';

/** A real driver that always gives a copy, as a cluster's or a provider's does. */
export const alwaysCopying =
  (driver, extend = (backend) => backend) =>
  (options) => {
    const configured = driver(options);
    return { ...configured, create: (request) => extend(configured.create({ ...request, copyWorkspace: true })) };
  };

registerDriver('copying-local', alwaysCopying(local));
registerDriver('copying-docker', alwaysCopying(docker));

export const COPYING = [
  { name: 'confined local', needs: ['bubblewrap'], backend: { type: 'copying-local' } },
  { name: 'busybox', needs: ['docker'], backend: { type: 'copying-docker', image: 'cordon-lab:busybox' } },
];

/** A project with its files committed, and the means to open sandboxes on it. */
export function project({ backend = { type: 'copying-local' }, files = {}, config = {}, git = true } = {}) {
  const made = world({
    files,
    git,
    config: { terminal: { backend: 'it' }, backends: { it: backend }, approvals: { mode: 'manual' }, ...config },
    env: process.env.LAB_DOCKER_HOST ? { DOCKER_HOST: process.env.LAB_DOCKER_HOST } : {},
  });
  const commit = (message = 'Begin') => {
    made.git('add', '-A');
    made.git('commit', '-q', '--allow-empty', '-m', message);
  };
  if (git && Object.keys(files).length) commit();
  const notices = [];
  const options = { env: made.env, cwd: made.workspace, onNotice: (text) => notices.push(text) };
  const open = async (more = {}) => {
    const internal = await openSandbox({ ...options, ...more });
    onTestFinished(() => internal.close());
    return internal;
  };
  return { ...made, commit, notices, options, open };
}

/** The output of a command that must succeed. */
export async function sh(internal, script) {
  const { exitCode, stdout, stderr, notices } = await internal.exec(script);
  if (exitCode !== 0) throw new Error(`${script} ended with ${exitCode}: ${stderr} ${notices}`);
  return stdout;
}
