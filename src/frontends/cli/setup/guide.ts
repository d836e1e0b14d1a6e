import * as clack from '@clack/prompts';
import type { Finding } from '../../../../backends/contract.ts';
import { CordonError } from '../../../base/errors.ts';
import { visible, visibleLines } from '../../../base/text/format.ts';

const ON_STDERR = { output: process.stderr };
const LOG = { ok: clack.log.success, warning: clack.log.warn, error: clack.log.error };

async function answered<Answer>(asked: Promise<Answer>): Promise<Exclude<Answer, symbol>> {
  const answer = await asked;
  if (typeof answer === 'symbol') throw new CordonError('CANCELLED', 'Setup was stopped. What it had saved stays.');
  return answer as Exclude<Answer, symbol>;
}

/** The questions and findings of one setup. With `--yes`, it agrees to all and nothing else may be asked. */
export class Guide {
  readonly findings: Finding[] = [];
  readonly canAsk: boolean;

  constructor(canAsk: boolean) {
    this.canAsk = canAsk;
  }

  tell(finding: Finding): void {
    this.findings.push(finding);
    LOG[finding.level](visibleLines([finding.text, finding.fix ?? []].flat().join('\n')), ON_STDERR);
  }

  async confirm(question: string): Promise<boolean> {
    return !this.canAsk || answered(clack.confirm({ message: visible(question), ...ON_STDERR }));
  }

  async choose<Value>(
    message: string,
    choices: readonly { value: Value; label: string; hint?: string }[],
  ): Promise<Value> {
    const options = choices.map(({ label, hint }, index) => ({
      value: String(index),
      label: visible(label),
      ...(hint && { hint: visible(hint) }),
    }));
    const filter = (typed: string, { label = '' }: { label?: string }): boolean =>
      label.toLowerCase().includes(typed.toLowerCase());
    const picked = await answered(clack.autocomplete({ message, options, filter, maxItems: 10, ...ON_STDERR }));
    const choice = choices[Number(picked ?? Number.NaN)];
    return choice ? choice.value : this.choose(message, choices);
  }

  async text(message: string): Promise<string> {
    const validate = (typed = ''): string | undefined => (typed.trim() ? undefined : 'Type it, or press Ctrl-C.');
    return (await answered(clack.text({ message, validate, ...ON_STDERR }))).trim();
  }

  async secret(message: string): Promise<string> {
    return ((await answered(clack.password({ message, ...ON_STDERR }))) ?? '').trim();
  }
}
