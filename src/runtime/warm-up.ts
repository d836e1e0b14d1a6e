import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../config/settings.ts';
import { NO_FACTS } from '../policy/judge.ts';
import type { Policy } from '../policy/types.ts';

/** The other drivers have a few quick exchanges to make before their long wait. */
const FIRST_EXCHANGES_MS = 100;
const SCRIPT = 'echo "$HOME" | cat';

/**
 * A process's first verdict and redaction cost ten times what later ones do, in tables to build and patterns to
 * compile. This pays for them while the backend is starting.
 */
export function warmUpMeanwhile(settings: Settings, policy: Policy, redact: (text: string) => string): void {
  const { hostHome: home, workspace } = settings;
  const warmUp = (): void => {
    policy
      .at({ home, workspace, temp: '/tmp' }, NO_FACTS)
      .read({ kind: 'command', script: SCRIPT }, { cwd: workspace, env: {} })
      .decide(NO_FACTS, { possibleHarms: [], grants: [] });
    for (const text of [SCRIPT, workspace]) redact(text);
  };
  const waiting = settings.backend.type === 'local' ? nextTurn() : sleep(FIRST_EXCHANGES_MS, undefined, { ref: false });
  // Whatever fails here fails again in the real call, which can report it.
  waiting.then(warmUp).catch(() => {});
}
