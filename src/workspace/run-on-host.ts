export { type Ran, type RunOptions, runProgram as runOnHost } from '../base/host/spawn.ts';
