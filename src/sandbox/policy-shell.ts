import type { Enforced } from '../../backends/contract.ts';
import { NO_FACTS } from '../policy/judge.ts';
import type {
  Action,
  BoundPolicy,
  Harm,
  Judgement,
  Policy,
  ShellState,
  TargetFacts,
  TargetPaths,
  TargetQuery,
} from '../policy/types.ts';
import { gatherFacts, hasQuestions } from '../shell/facts.ts';
import type { Shell } from '../shell/shell.ts';

export type Judged = { judgement: Judgement; facts: TargetFacts };

/** Somewhere that actions run: a shell, what confines it, and the policy as it applies there. */
export class PolicyShell {
  readonly shell: Shell;
  readonly place: TargetPaths;
  readonly enforced: Enforced;
  readonly #policy: Policy;
  readonly #possibleHarms: readonly Harm[];
  #bound: BoundPolicy;
  #anchored = false;

  constructor(
    shell: Shell,
    policy: Policy,
    traits: { place: TargetPaths; enforced: Enforced; possibleHarms: readonly Harm[] },
  ) {
    this.shell = shell;
    this.place = traits.place;
    this.enforced = traits.enforced;
    this.#policy = policy;
    this.#possibleHarms = traits.possibleHarms;
    this.#bound = policy.at(this.place, NO_FACTS);
  }

  get policy(): BoundPolicy {
    return this.#bound;
  }

  /** Whether only the safe roots are writable, as against a container with a file system of its own. */
  get isConfinedToRoots(): boolean {
    return this.enforced.filesystem && !this.place.containerMounts;
  }

  async judge(action: Action, state: ShellState, grants: readonly string[], signal?: AbortSignal): Promise<Judged> {
    const bound = this.#bound;
    let reading = bound.read(action, state);
    let facts = NO_FACTS;
    try {
      if (hasQuestions(reading.questions)) facts = await this.ask(reading.questions, state, signal);
    } catch (error) {
      // A cancelled action will not run, but it still goes on record, with its paths as written.
      if (!signal?.aborted) throw error;
    }
    if (bound !== this.#bound) reading = this.#bound.read(action, state);
    return { judgement: reading.decide(facts, { possibleHarms: this.#possibleHarms, grants }), facts };
  }

  /** The policy's own paths go along with the first question, so that a sandbox that names no path never pays for them. */
  async ask(questions: TargetQuery, state: ShellState, signal?: AbortSignal): Promise<TargetFacts> {
    const anchors = this.#anchored ? [] : this.#policy.anchors(this.place);
    const paths = [...new Set([...questions.paths, ...anchors])];
    const facts = await gatherFacts(this.shell, { ...questions, paths }, state, { signal });
    if (!this.#anchored) this.#bound = this.#policy.at(this.place, facts);
    this.#anchored = true;
    return facts;
  }
}
