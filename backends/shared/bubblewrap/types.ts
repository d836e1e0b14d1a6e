import type { Environment } from '../../../src/base/environment.ts';
import type { Machine, Watched } from '../../../src/base/host/machine.ts';
import type { SandboxRequest } from '../../contract.ts';
import type { Launched, RunScript } from '../init.ts';

/** Where the sandbox finds what Cordon gives it. */
export const INSIDE = {
  temp: '/tmp',
  pipes: '/run/cordon/pipes',
  cache: '/run/cordon/cache',
  agent: '/run/cordon/ssh-agent',
  copyHome: '/run/cordon/home',
  copyWorkspace: '/run/cordon/workspace',
} as const;

/** What must be made on the machine, and then the arguments to give bwrap. */
export type BubblewrapPlan = { folders: string[]; files: { path: string; content: string }[]; args: string[] };

/** The machine to confine a shell on. All paths are that machine's. */
export type ConfinementHost = {
  machine: Machine;
  uid: number;
  env: Environment;
  home: string;
  workspace: string;
  /** How the user chooses a project as the workspace, where that is not by going there. */
  workspaceAdvice?: string;
  /** Holds the private `/tmp`. Its siblings belong to other sandboxes. */
  stateDir: string;
  /** In `stateDir`, for what lasts only as long as this process. */
  runDir: string;
  cacheDir: string;
  run: RunScript;
  launch(plan: BubblewrapPlan): Promise<Launched>;
  changed(watched: Watched): Promise<string | undefined> | string | undefined;
};

export type ConfinementRequest = Pick<
  SandboxRequest,
  'network' | 'credentials' | 'copyWorkspace' | 'protections' | 'notice'
>;

/** What not every bubblewrap can do: overlays came in 0.11 and need the kernel's help, and `--perms` came in 0.5. */
export type Features = { overlay: boolean; perms: boolean };
