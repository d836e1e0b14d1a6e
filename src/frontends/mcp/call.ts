import type { CallToolResult, ElicitRequestFormParams, ServerContext } from '@modelcontextprotocol/server';
import { messageOf } from '../../base/errors.ts';
import type { Elicit } from './elicitation.ts';
import { type Progress, reportProgress } from './progress.ts';
import type { ToolReply } from './toolbox.ts';

type Filled = Awaited<ReturnType<Elicit>>;
type Step = { result: CallToolResult } | { form: ElicitRequestFormParams };
export type Work = (options: { signal: AbortSignal; onOutput(text: string): void }) => Promise<ToolReply>;

export function toolError(error: string): CallToolResult {
  return { content: [{ type: 'text', text: JSON.stringify({ error }) }], isError: true };
}

/**
 * One tool call, which can span several requests. From protocol 2026-07-28 on, a server asks by answering a request
 * with a form, and the client sends the request again with what was filled in. Meanwhile the call waits where it is,
 * so no part of it runs twice.
 */
export class McpCall {
  readonly #cancel = new AbortController();
  #result: CallToolResult | undefined;
  #progress: Progress | undefined;
  #onStep: ((step: Step) => void) | undefined;
  #onFilled: ((filled: Filled) => void) | undefined;

  start(work: Work, context: ServerContext): Promise<Step> {
    const step = this.#follow(context);
    void work({ signal: this.#cancel.signal, onOutput: (text) => this.#progress?.add(text) })
      .then(
        ({ texts, failed }): CallToolResult => ({
          content: texts.map((text) => ({ type: 'text', text })),
          isError: failed,
        }),
        (error: unknown) => toolError(messageOf(error)),
      )
      .then((result) => {
        this.#result = result;
        this.#onStep?.({ result });
      });
    return step;
  }

  /** An answer that comes too late gets the refusal that says so. */
  async resume(filled: Filled, context: ServerContext): Promise<Step> {
    if (this.#result) return { result: this.#result };
    const step = this.#follow(context);
    this.#onFilled?.(filled);
    return step;
  }

  readonly elicit: Elicit = (form) =>
    new Promise((resolve) => {
      // With no request to answer, nobody would see the form.
      if (!this.#onStep) return resolve(undefined);
      this.#onFilled = resolve;
      this.#onStep({ form });
    });

  async #follow(context: ServerContext): Promise<Step> {
    const { signal } = context.mcpReq;
    const cancel = (): void => this.#cancel.abort();
    if (signal.aborted) cancel();
    signal.addEventListener('abort', cancel);
    this.#progress = reportProgress(context);
    try {
      return await new Promise<Step>((resolve) => {
        this.#onStep = resolve;
      });
    } finally {
      this.#onStep = undefined;
      this.#progress.stop();
      signal.removeEventListener('abort', cancel);
    }
  }
}
