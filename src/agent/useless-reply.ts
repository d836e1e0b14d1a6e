// Replies that end a turn without being an answer: what the model is told, and what the person is told.
import { CordonError } from '../base/errors.ts';
import { hasWrittenCall } from './written-call.ts';

export type UselessReply = {
  /** Follows the model's name in a sentence. */
  what: string;
  /** Sent to the model as the user's next message. */
  correction: string;
  fix: string;
};

/** Stands for an empty reply in the history, since endpoints refuse one, and some refuse a missing one too. */
export const NO_REPLY = '[No reply.]';

const EMPTY: UselessReply = {
  what: 'gave no answer and called no tool',
  correction: '[Your reply was empty. Go on with the task: call a tool, or give your answer.]',
  fix: 'Try again, or use another model.',
};

const WRITTEN_CALL: UselessReply = {
  what: 'wrote a tool call as text, which is never run',
  correction:
    '[You wrote a tool call as text, so it was not run. Make it a real tool call. ' +
    'If it was only an example, answer again with each of its lines starting with "> ".]',
  fix:
    'Use a model that can call tools, and have the server parse its calls: ' +
    '--jinja for llama.cpp, or --enable-auto-tool-choice and --tool-call-parser for vLLM.',
};

/** For a finished reply with no tool call. `start` is what came before it, if it goes on from one that was cut off. */
export function whyUseless(content: string, start: string, tools: readonly string[]): UselessReply | undefined {
  // A model may copy the mark from its history.
  if (!content.trim() || content.trim() === NO_REPLY) return EMPTY;
  return hasWrittenCall(start + content, tools) ? WRITTEN_CALL : undefined;
}

export function gaveUp(model: string, { what, fix }: UselessReply, tries: number): CordonError {
  return new CordonError('MODEL', `The task is not finished: after ${tries} tries, ${model} still ${what}. ${fix}`);
}
