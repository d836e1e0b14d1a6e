import { mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { RuntimeOptions } from '../../runtime/runtime.ts';
import { openSandbox } from '../../runtime/runtime.ts';
import { stopSession } from '../../sessions/sessions.ts';
import { CHECKS, type CheckResult, type ConformanceReport, reportOf, Suite } from './suite.ts';
import type { BackendUnderTest, Variation } from './trial.ts';

type Sections = Record<string, unknown>;

function overlay(...configs: (Sections | undefined)[]): Sections {
  const merged: Sections = {};
  for (const [name, section] of configs.flatMap((config) => Object.entries(config ?? {}))) {
    const isMap = typeof section === 'object' && !Array.isArray(section);
    merged[name] = isMap ? Object.assign({}, merged[name], section) : section;
  }
  return merged;
}

/** The configured backend, with an empty workspace in place of the user's. */
export async function openSubject(options: RuntimeOptions): Promise<BackendUnderTest & { close(): Promise<void> }> {
  const scratchWorkspace = await realpath(await mkdtemp(join(tmpdir(), 'cordon-conformance-')));
  const vary = ({ session, env, config }: Variation = {}): RuntimeOptions => ({
    ...options,
    session,
    scratchWorkspace,
    checkpoints: false,
    env: { ...(options.env ?? process.env), ...env },
    // The checks are Cordon's own, and some are broken shell on purpose, which the policy would ask about.
    config: overlay(options.config, { approvals: { mode: 'off' } }, config),
  });
  return {
    open: (variation) => openSandbox(vary(variation)),
    stop: (session) => stopSession(session, vary()),
    close: () => rm(scratchWorkspace, { recursive: true, force: true }),
  };
}

export async function runConformance(
  options: RuntimeOptions & { onCheck?: (check: CheckResult) => void } = {},
): Promise<ConformanceReport> {
  const subject = await openSubject(options);
  const suite = new Suite(subject);
  const results: CheckResult[] = [];
  try {
    for (const check of CHECKS) {
      if (options.signal?.aborted) break;
      const result = await suite.run(check);
      results.push(result);
      options.onCheck?.(result);
    }
  } finally {
    await suite.close().finally(subject.close);
  }
  return reportOf(results);
}
