import { onTestFinished } from 'vitest';
import { openAgent } from '../../src/agent/open.ts';
import { openRuntime } from '../../src/runtime/index.ts';

export const skillText = (name, body = 'Do it.', description = `About ${name}`) =>
  `---\nname: ${name}\ndescription: ${description}\n---\n${body}\n`;

/** An agent in a world, whose model makes the calls that it is told to. `systems` has every system prompt sent. */
export async function residentIn(world, { frontEnd = 'run', memory = undefined, ...options } = {}) {
  const runtime = await openRuntime({ env: world.env, cwd: world.workspace, ...options });
  const sandbox = await runtime.openSandbox();
  const systems = [];
  const pending = [];
  const model = {
    name: 'scripted',
    contextLength: 200_000,
    async complete({ system }) {
      systems.push(system);
      const toolCalls = pending.splice(0);
      const message = { role: 'assistant', content: toolCalls.length > 0 ? '' : 'Done.', toolCalls };
      return {
        message,
        usage: { inputTokens: 1, cachedTokens: 0, outputTokens: 1, estimated: false },
        cutShort: false,
      };
    },
  };
  const agent = await openAgent(runtime, { sandbox, frontEnd, model, memory, onNotice: options.onNotice });
  let closed: Promise<void>;
  const close = () => {
    closed ??= agent.close().finally(() => sandbox.close().finally(runtime.close));
    return closed;
  };
  onTestFinished(close);
  return {
    ...{ runtime, sandbox, agent, systems, close },
    /** One whole turn. It gives the tool's result. */
    async call(name, args, request = 'Go on.') {
      pending.push({ id: `call_${systems.length}`, name, arguments: JSON.stringify(args) });
      await agent.send(request);
      return JSON.parse(agent.messages.at(-2).content);
    },
    async prompt() {
      await agent.send('Hello.');
      return systems.at(-1);
    },
  };
}
