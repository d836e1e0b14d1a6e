// The composition root: what front ends use to get a sandbox, a checker or a whole runtime.
export { openChecker } from './checker.ts';
export type { SandboxOptions } from './create-sandbox.ts';
export { openSandbox } from './open-sandbox.ts';
export { openRuntime, type Runtime, type RuntimeOptions } from './runtime.ts';
