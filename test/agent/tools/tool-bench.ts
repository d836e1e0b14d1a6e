import { mkdirSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach } from 'vitest';
import { createTools } from '../../../src/agent/tools/registry.ts';
import { openSandbox } from '../../../src/runtime/index.ts';
import { makeWorld } from '../../support/world.ts';

/** One real sandbox for a suite, with a new current folder for each test. */
export function toolBench({ config = {}, env = {}, onApproval = undefined } = {}) {
  let count = 0;
  const bench = {
    world: undefined,
    sandbox: undefined,
    tools: undefined,
    path: (name) => `${bench.sandbox.cwd}/${name}`,
    read: (name) => bench.world.read(bench.path(name)),
    write(files) {
      for (const [name, content] of Object.entries(files)) bench.world.write(bench.path(name), content);
    },
    call: async (name, args, options = {}) => (await bench.tools.call(name, args, options)).result,
  };
  beforeAll(async () => {
    bench.world = makeWorld({ config: { approvals: { mode: 'manual' }, ...config }, env });
    bench.sandbox = await openSandbox({ env: bench.world.env, cwd: bench.world.workspace, onApproval });
    bench.tools = createTools(bench.sandbox);
  });
  beforeEach(async () => {
    const folder = bench.world.path(`case-${++count}`);
    mkdirSync(folder);
    await bench.sandbox.exec(`cd ${folder}`);
  });
  afterAll(async () => {
    await bench.tools?.close();
    await bench.sandbox?.close();
    bench.world.remove();
  });
  return bench;
}
