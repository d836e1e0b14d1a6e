import { onTestFinished } from 'vitest';
import { openAgent } from '../../src/agent/open.ts';
import { openRuntime } from '../../src/runtime/index.ts';
import { modelServer } from '../support/model-server.ts';
import { world } from '../support/world.ts';

/** A real agent on the local backend, talking to the scripted server. */
export async function agentBench(
  script,
  { files = {}, config = {}, contextLength = 128_000, provider = undefined, ...options } = {},
) {
  const server = await modelServer(script, { provider });
  const { model, providers } = server.config();
  const project = world({
    files,
    config: { model: { ...model, context_length: contextLength }, providers, ...config },
  });
  const runtime = await openRuntime({ env: project.env, cwd: project.workspace });
  const sandbox = await runtime.openSandbox();
  const open = (more = {}) => openAgent(runtime, { sandbox, frontEnd: 'run', ...options, ...more });
  const agent = await open();
  onTestFinished(async () => {
    await agent.close();
    await sandbox.close();
    await runtime.close();
  });
  const events = [];
  const send = (text, { onEvent = undefined, signal = undefined } = {}) =>
    agent.send(text, {
      signal,
      onEvent(event) {
        events.push(event);
        onEvent?.(event);
      },
    });
  return { server, project, runtime, sandbox, agent, open, send, events };
}
