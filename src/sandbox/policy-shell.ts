import type { Policy } from '../policy/types.ts';
import { gatherFacts } from '../shell/facts.ts';
import type { Shell } from '../shell/shell.ts';
import { Judge, type PathResolver } from './judge.ts';

/** A shell, with the policy as it applies there. The shell resolves the policy's paths. */
export class PolicyShell extends Judge {
  readonly shell: Shell;
  /** The programs there that make a terminal, once `Pty` has found them. */
  ptyPrograms: string[] | undefined;

  constructor(shell: Shell, policy: Policy, traits: Omit<PathResolver, 'resolve'>) {
    super(policy, {
      ...traits,
      resolve: (questions, state, signal) => gatherFacts(shell, questions, state, { signal }),
      mounts: (signal) =>
        shell.script('cat /proc/mounts', { signal }).then(
          ({ stdout }) => stdout.toString(),
          () => '',
        ),
    });
    this.shell = shell;
  }
}
