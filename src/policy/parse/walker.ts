import type { Function as FunctionNode } from 'unbash';
import type { Recorder, Scope, Site } from './recorder.ts';
import type { Outcome, State } from './state.ts';

/** The way back into the walk, for commands that run more shell. */
export type Walker = {
  recorder: Recorder;
  text(text: string, site: Site): Outcome;
  node(body: FunctionNode['body'], states: State[], scope: Scope): Outcome;
};
