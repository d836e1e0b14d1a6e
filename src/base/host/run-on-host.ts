export { type Ran, type RunOptions, runProgram as runOnHost } from './spawn.ts';
