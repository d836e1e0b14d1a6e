import { digits } from '../base/text/format.ts';
import { ContextOverflowError } from '../model/failure.ts';
import { withoutInlineReasoning } from '../model/inline-reasoning.ts';
import { describeContext, howToRaise } from '../model/served-context.ts';
import type { Model, ServedContext } from '../model/types.ts';

/** A model as the loop uses it: its context is no larger than the server's, and its replies hold no reasoning. */
export type FittedModel = Model & { served?: ServedContext | undefined };

export async function fitted(model: Model, signal: AbortSignal): Promise<FittedModel> {
  const served = await model.servedContext?.(signal);
  return {
    name: model.name,
    contextLength: Math.min(model.contextLength, served?.tokens ?? Infinity),
    complete: withoutInlineReasoning(model),
    served,
  };
}

/** `needed` is an estimate, where there is one. */
export function outOfContext(served: ServedContext, model: string, needed?: number): ContextOverflowError {
  const size = needed === undefined ? 'more' : `about ${digits(needed)}`;
  return new ContextOverflowError(
    `The task is not finished: ${describeContext(served, model)}, and it needs ${size}. ${howToRaise(served)}`,
  );
}
