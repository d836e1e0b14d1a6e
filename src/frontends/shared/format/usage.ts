import { digits, table } from '../../../base/text/format.ts';
import type { ModelSettings } from '../../../config/settings.ts';
import { costOf } from '../../../model/usage.ts';
import type { UsageLine } from '../../../model/usage-log.ts';

const ESTIMATES = '~ has estimates in it, for requests that the server gave no counts for.\n';

/** `cost` is null for a model that has no price. */
type PricedLine = UsageLine & { cost: number | null };

export function priced(lines: readonly UsageLine[], prices: ModelSettings['prices']): PricedLine[] {
  return lines.map((line) => {
    const price = prices[line.model];
    return { ...line, cost: price ? costOf(line, price) : null };
  });
}

export function usageTable(lines: readonly PricedLine[]): string {
  const hasPrices = lines.some(({ cost }) => cost !== null);
  const row = (label: string[], some: readonly PricedLine[]): string[] => {
    const sum = (pick: (line: PricedLine) => number): number => some.reduce((total, line) => total + pick(line), 0);
    const withPrice = some.filter(({ cost }) => cost !== null).length;
    const about = some.some(({ estimated }) => estimated) ? '~' : '';
    const cost = `${about}${sum((line) => line.cost ?? 0).toFixed(4)}${withPrice < some.length ? '+' : ''}`;
    return [
      ...label,
      digits(sum((line) => line.requests)),
      about + digits(sum((line) => line.inputTokens - line.cachedTokens)),
      digits(sum((line) => line.cachedTokens)),
      about + digits(sum((line) => line.outputTokens)),
      ...(hasPrices ? [withPrice > 0 ? cost : 'no price'] : []),
    ];
  };
  const rows = table([
    ['ROLE', 'MODEL', 'REQUESTS', 'UNCACHED IN', 'CACHED IN', 'OUT', ...(hasPrices ? ['COST'] : [])],
    ...lines.map((line) => row([line.role, line.model], [line])),
    ...(lines.length > 1 ? [row(['total', ''], lines)] : []),
  ]);
  return lines.some(({ estimated }) => estimated) ? rows + ESTIMATES : rows;
}

export function describeCompaction(counts: { tokensBefore: number; tokensAfter: number }): string {
  return `Shortened the conversation from about ${digits(counts.tokensBefore)} tokens to ${digits(counts.tokensAfter)}.`;
}
