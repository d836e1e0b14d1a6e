import { expect, onTestFinished, test } from 'vitest';
import { Toolbox } from '../../../src/frontends/mcp/toolbox.ts';
import { openRuntime } from '../../../src/runtime/index.ts';
import { describeWith } from '../../support/needs.ts';
import { project } from '../../workspace/copying.ts';

describeWith(['bubblewrap'], 'on a copy of the workspace', () => {
  test("a call sees the client's own edits, and its changes are on the host when it returns", async () => {
    const { options, read, write } = project({ files: { 'a.txt': 'one\n' } });
    const runtime = await openRuntime(options);
    const toolbox = new Toolbox(runtime);
    onTestFinished(() => toolbox.close().finally(runtime.close));
    const { signal } = new AbortController();
    await toolbox.call('read_file', { path: 'a.txt' }, { signal });
    write('a.txt', 'edited\n');
    await Promise.all(['b', 'c'].map((name) => toolbox.call('terminal', { command: `cp a.txt ${name}` }, { signal })));
    expect([read('b'), read('c')]).toEqual(['edited\n', 'edited\n']);
  });
});
