import { resolve } from 'node:path';
import { holdsHome } from '../base/host/user-settings.ts';
import type { LoadOptions } from '../config/settings.ts';
import { compilePolicy } from '../policy/compile.ts';
import { NO_FACTS } from '../policy/judge.ts';
import type { Judgement } from '../policy/types.ts';
import { factsOnHost } from '../sandbox/host-facts.ts';
import { Judge, UNCONFINED } from '../sandbox/judge.ts';
import { configureDriver } from './drivers.ts';
import { requestFor } from './request.ts';
import { readSettings } from './runtime.ts';

export type Checker = { check(script: string): Promise<Judgement>; notices: string[] };

/** Judges commands as a sandbox would, without starting one. */
export async function openChecker(options: LoadOptions): Promise<Checker> {
  const settings = await readSettings(options);
  const policy = compilePolicy(settings.policy);
  const driver = await configureDriver(settings.backend, settings.hostHome);
  const { possibleHarms, containerMounts, onHost } = await driver.preview(
    requestFor(settings, policy, { id: 'check', owner: 'check' }),
  );
  const { hostHome: home, workspace, cwd } = settings;
  const isLocal = settings.backend.type === 'local';
  const paths = {
    home,
    workspace,
    temp: resolve((isLocal && settings.env.TMPDIR) || '/tmp'),
    containerMounts,
    ...(onHost && holdsHome(settings) ? { workspaceIsRoot: false as const } : {}),
  };
  const judge = new Judge(policy, {
    ...UNCONFINED,
    paths,
    possibleHarms,
    resolve: async (questions) => (onHost ? factsOnHost(settings, questions) : NO_FACTS),
  });
  await judge.resolve([]);
  const inherited = isLocal
    ? Object.entries(settings.env).filter(([name]) => !settings.secretNames.includes(name))
    : [];
  const env = {
    ...Object.fromEntries(inherited.flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]))),
    HOME: home,
    PWD: cwd,
  };
  const unresolved = `Paths are unresolved: ${settings.backend.name} is not this machine, so links there are not followed and ~ stands for ${home}.`;
  return {
    notices: [...settings.notices, ...(onHost ? [] : [unresolved])],
    check: async (script) => (await judge.judge({ kind: 'command', script }, { cwd, env }, [])).judgement,
  };
}
