import type { Outcome } from '../../audit/types.ts';
import { messageOf } from '../../base/errors.ts';
import type { CommandEnding } from '../../shell/shell.ts';
import type { State } from '../../shell/state.ts';
import type { PathChange } from '../../shell/watch.ts';
import type { Core } from '../call-queue.ts';
import type { Pass } from '../gate.ts';
import { type Denial, denialsInOutput, explainDenials, refusedConnections } from './denials.ts';
import { warningsOf } from './watched-files.ts';

export type Evidence = {
  ending: CommandEnding;
  state: State;
  /** Where error messages would be. */
  output: string;
  tracer?: { collect(): Promise<Denial[]> } | undefined;
  pathChanges?: PathChange[] | undefined;
};

export type Aftermath = Pick<Outcome, 'blockedBy' | 'stopped' | 'warnings'> & { notices: string[] };

/** What the confinement stopped while an action ran, and what got past it. */
export async function aftermathOf(core: Core, { site, judgement }: Pass, evidence: Evidence): Promise<Aftermath> {
  const { ending, output, tracer } = evidence;
  const warnings = warningsOf(evidence.pathChanges ?? [], site).filter(({ path }) => !judgement.writes.includes(path));
  const found: Aftermath = {
    blockedBy: null,
    stopped: [],
    warnings,
    notices: warnings.map(({ path, why }) => `Warning: ${path}: ${why}`),
  };
  try {
    if (ending.status !== 'lost' && (tracer || site.enforced.filesystem)) {
      const failed = ending.status !== 'exited' || ending.code !== 0;
      const denials = tracer
        ? await tracer.collect()
        : denialsInOutput(output).filter(({ cause }) => failed || cause !== 'missing');
      if (denials.length && site.enforced.filesystem) {
        // In `cd api && ./setup.sh`, a relative path starts from where the command ended.
        const cwd = (ending.status === 'exited' && ending.changes?.cwd) || evidence.state.cwd;
        const state = site.shell.view({ ...evidence.state, cwd });
        const { stopped, notices } = await explainDenials(site, state, denials, !tracer);
        found.stopped.push(...stopped);
        found.notices.push(...notices);
      }
    }
    const exitCode = ending.status === 'exited' ? ending.code : ending.status === 'lost' ? 137 : 0;
    const explanation = exitCode ? await core.parts.backend.explainExit?.(exitCode) : undefined;
    if (explanation) found.notices.push(explanation);
  } catch (error) {
    found.notices.push(`Could not find out what the sandbox stopped. ${messageOf(error)}`);
  }
  const refused = refusedConnections(core.parts.backend);
  found.stopped.push(...refused.stopped);
  found.notices.push(...refused.notices);
  return { ...found, blockedBy: found.stopped.length ? 'os' : null };
}
