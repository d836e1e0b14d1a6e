import type { Function as FunctionNode } from 'unbash';
import type { Recorder, Scope, WalkContext } from './recorder.ts';
import type { WalkOutcome, WalkState } from './state.ts';

/** The way back into the walk, for commands that run more shell. */
export type Walker = {
  recorder: Recorder;
  text(text: string, context: WalkContext): WalkOutcome;
  node(body: FunctionNode['body'], states: WalkState[], scope: Scope): WalkOutcome;
};
