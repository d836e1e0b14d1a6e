// `cordon/driver`, for authors of drivers: the contract and the kit, and the means to register and check a driver.

import type { CheckResult, ConformanceReport } from './doctor/conformance/suite.ts';
import { checked, OPEN_OPTIONS, type OpenOptions } from './frontends/library/options.ts';

export * from '../backends/kit.ts';
export { registerDriver } from './runtime/drivers.ts';
export type { CheckResult, ConformanceReport };

export async function runConformance(
  options?: OpenOptions & { onCheck?: (check: CheckResult) => void },
): Promise<ConformanceReport> {
  // Lazily, since an outside driver loads this module for every command.
  const { runConformance: run } = await import('./doctor/conformance/run.ts');
  return run(checked('runConformance', options, { ...OPEN_OPTIONS, onCheck: 'function' }));
}
