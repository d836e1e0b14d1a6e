import { CordonError } from '../../base/errors.ts';
import { TooComplex } from '../parse/budget.ts';
import { formsOf } from '../paths/pattern.ts';
import { many } from './match.ts';
import type { Rule } from './rule.ts';

const MAX_RULES = 1000;
const MAX_PATHS = 10_000;

function countOf(path: string): number {
  try {
    return formsOf(path).length;
  } catch (error) {
    if (error instanceof TooComplex) return Number.POSITIVE_INFINITY;
    throw error;
  }
}

/** Every command meets every rule and path, so one file may hold only so many. */
export function checkSize(source: string, rules: Rule[], safeRoots: string[] = []): void {
  if (rules.length > MAX_RULES) {
    throw new CordonError(
      'CONFIG',
      `${source}: the policy has more than ${MAX_RULES} rules, which is the limit. Give one rule several programs.`,
    );
  }
  const matched = rules
    .flatMap((rule) => many(rule.match))
    .flatMap(({ write, read }) => [...many(write), ...many(read)]);
  let paths = 0;
  for (const path of [...matched, ...safeRoots]) {
    paths += countOf(path);
    if (paths <= MAX_PATHS) continue;
    throw new CordonError(
      'CONFIG',
      `${source}: the policy names more than ${MAX_PATHS} paths, counting what braces make, which is the limit. Name folders, or use \`*\`.`,
    );
  }
}
