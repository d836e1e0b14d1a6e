// The entry of the script that runs `cordon exec`, `check` and `cp`. See launcher.ts.
import * as exec from './commands/exec.ts';
import { runProgram } from './program.ts';

// With nothing left to do, there is no need to take the heap apart.
process.once('beforeExit', () => process.exit());

void runProgram(async (name) => {
  if (name === 'check') return import('./commands/check.ts');
  return name === 'cp' ? import('./commands/cp.ts') : exec;
});
