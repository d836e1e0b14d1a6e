import type { InternalSandbox } from '../sandbox/sandbox.ts';
import { openRuntime, type RuntimeOptions } from './runtime.ts';

/** A sandbox with a runtime of its own, which closes with it. */
export async function openSandbox(options: RuntimeOptions = {}): Promise<InternalSandbox> {
  const runtime = await openRuntime(options);
  try {
    const sandbox = await runtime.openSandbox();
    sandbox.afterClose(runtime.close);
    return sandbox;
  } catch (error) {
    await runtime.close();
    throw error;
  }
}
