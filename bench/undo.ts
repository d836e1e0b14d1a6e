// What a checkpoint adds to a command in a large project, beside git's own work. docs/benchmarks.md has the figures.
import { CLI, makeWorld } from '../test/support/world.ts';
import { race, report, run } from './measure.ts';

const FILES = 50_000;
const files = Object.fromEntries(Array.from({ length: FILES }, (_, n) => [`src/${n % 500}/${n}.txt`, `file ${n}\n`]));
const world = makeWorld({ config: { approvals: { mode: 'off' } }, files });
const here = (...argv) => run(argv, { env: world.env, cwd: world.workspace });
const cordon = (...args) => here(process.execPath, CLI, ...args);

/** Deleting a folder needs approval, so a checkpoint comes first. */
function destructive() {
  world.write('doomed/file', String(Math.random()));
  return cordon('exec', 'rm -rf doomed');
}

async function once(name, work) {
  const start = performance.now();
  await work();
  const took = performance.now() - start;
  return { name, median: took, p95: took };
}

try {
  const adding = await once('git add', () => here('git', 'add', '-A'));
  report(`The first checkpoint of ${FILES} files, one run`, [await once('cordon exec', destructive), adding]);
  const later = {
    'cordon exec': destructive,
    'the same, with no checkpoint': () => cordon('exec', 'true'),
    'git status': () => here('git', 'status', '--porcelain'),
  };
  report('A later checkpoint', await race(later, { rounds: 7 }));
  await cordon('undo', '--yes');
  world.read('doomed/file');
} finally {
  world.remove();
}
