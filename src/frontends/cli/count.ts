import { flagValue } from './flags.ts';

const MULTIPLES: Record<string, number> = { k: 1e3, m: 1e6 };

export const parseCount = flagValue((written) => {
  const [, amount, unit = ''] = /^(\d+)([km])?$/.exec(written.toLowerCase()) ?? [];
  return Number(amount) * (MULTIPLES[unit] ?? 1) || undefined;
}, 'a whole number above 0, such as 20 or 500k');
