import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { onTestFinished } from 'vitest';

const [{ text: PROGRAM }] = buildSync({
  entryPoints: [fileURLToPath(new URL('driver-process.ts', import.meta.url))],
  bundle: true,
  format: 'esm',
  platform: 'node',
  loader: { '.sh': 'text' },
  write: false,
}).outputFiles;

/** As `drive`, but in a process of an ordinary world's user, which can also be killed. Shells are named by number. */
export async function driveAsUser(driver, w, more = {}) {
  w.write('../../driver.mjs', PROGRAM);
  const child = w.run(process.execPath, [w.path('../../driver.mjs')], { stdin: 'pipe' });
  onTestFinished(async () => {
    child.stdin.end();
    await child;
  });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  const call = async (...request) => {
    child.stdin.write(`${JSON.stringify(request)}\n`);
    const { value: line } = await answers.next();
    const { value, error } = line ? JSON.parse(line) : { value: undefined, error: (await child).stderr };
    if (error !== undefined) throw new Error(error);
    return value;
  };
  return {
    ...(await call('start', driver, { home: w.home, workspace: w.workspace, env: w.env }, more)),
    sh: (script, shell = 0) => call('sh', script, shell),
    refresh: () => call('refresh'),
    stop: () => call('stop'),
    kill: () => child.kill('SIGKILL'),
  };
}
