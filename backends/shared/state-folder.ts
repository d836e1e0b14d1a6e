import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { startJanitor } from '../../src/base/host/janitor.ts';
import { toolsPath } from '../../src/base/host/programs.ts';
import { startProcess } from '../../src/base/host/spawn.ts';
import { sha256 } from '../../src/base/sha256.ts';
import type { SandboxRequest } from '../contract.ts';
import type { RunScript } from './init.ts';

/** Caches hold code, as npx's does, so one project's sandbox must not write what another's will run. */
export function projectCacheOf(caches: string, workspace: string): string {
  return join(caches, sha256(workspace).slice(0, 16));
}

export type StateFolder = {
  /** A named session's files were there already. */
  resumed: boolean;
  /** For what only this process needs, since two may use one session at once. */
  runDir: string;
  run: RunScript;
  /** Removes `runDir`, and for a sandbox with no name everything. It also happens when this process is killed. */
  release(): Promise<void>;
};

/** Takes the sandbox's folder on this machine into use. */
export function openStateFolder({ stateDir, session, hostEnv, workspace }: SandboxRequest): StateFolder {
  const env = { PATH: toolsPath(hostEnv, workspace) };
  const runDir = join(stateDir, `run-${randomBytes(6).toString('hex')}`);
  return {
    resumed: session !== null && existsSync(join(stateDir, 'tmp')),
    runDir,
    run: async (script) => startProcess('/bin/sh', ['-c', script], { env }),
    release: startJanitor(session === null ? stateDir : runDir, env),
  };
}
