import { expect, onTestFinished } from 'vitest';
import { detach, needsOwnerProcess } from '../../src/sessions/detached/detach.ts';
import { readJobLog } from '../../src/sessions/detached/follow.ts';
import { listSandboxes, stopSession } from '../../src/sessions/sessions.ts';
import { worldOn } from '../sandbox/processes/targets.ts';

/** A world whose sessions are all stopped when the test ends. */
export function keptWorld(target, settings = {}) {
  const world = worldOn(target, settings);
  const options = { env: world.env, cwd: world.workspace };
  onTestFinished(async () => {
    for (const { session } of await listSandboxes(options)) if (session) await stopSession(session, options, true);
    world.remove();
  });
  return { ...world, options };
}

/** Resolves to the job's name. The command is run only where it is asked for, or a process must hold the job. */
export async function detachIn(world, command, { session = undefined, timeout = undefined, byCommand = false } = {}) {
  if (byCommand || (await needsOwnerProcess(world.options))) {
    const flags = [...(session ? ['--session', session] : []), ...(timeout ? ['--timeout', `${timeout}`] : [])];
    const { stdout, stderr, exitCode } = await world.cordon(['exec', '--detach', ...flags, command]);
    expect(exitCode, stderr).toBe(0);
    return stdout.trim();
  }
  let name = '';
  const request = { command, timeoutMs: timeout && timeout * 1000 };
  const refusal = await detach({ ...world.options, session, asOwnerProcess: false }, request, ({ job }) => {
    name = job;
  });
  expect(refusal).toBeUndefined();
  return name;
}

export async function logOf({ options }, name, follow = false) {
  const parts = [];
  await readJobLog(name, options, {
    follow,
    onBytes: async (bytes) => void parts.push(bytes),
    onGap: (size) => parts.push(size),
  });
  return parts;
}
export const textOf = async (...args) => (await logOf(...args)).join('');
