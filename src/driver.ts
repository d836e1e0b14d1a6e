// For authors of drivers. Not yet stable: see docs/drivers.md.

import { runConformance as run } from './doctor/conformance/run.ts';
import type { CheckResult, ConformanceReport } from './doctor/conformance/suite.ts';
import { checked, OPEN_OPTIONS, type OpenOptions } from './frontends/library/options.ts';

export type * from '../backends/contract.ts';
export { registerDriver } from './runtime/drivers.ts';
export type { CheckResult, ConformanceReport };

export async function runConformance(
  options?: OpenOptions & { onCheck?: (check: CheckResult) => void },
): Promise<ConformanceReport> {
  return run(checked('runConformance', options, { ...OPEN_OPTIONS, onCheck: 'function' }));
}
