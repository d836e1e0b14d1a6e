import { NUMBER, STAR } from '../placeholders.ts';
import type { Budget } from './budget.ts';

/** A longer run of numbers is read as one unknown number. */
const MAX_RANGE = 32;

function range(body: string): string[] | undefined {
  const found = /^(?:(-?\d+)\.\.(-?\d+)|([a-zA-Z])\.\.([a-zA-Z]))(?:\.\.-?(\d+))?$/.exec(body);
  if (!found) return undefined;
  const [, low = '', high = '', firstLetter, lastLetter, by] = found;
  const from = firstLetter ? firstLetter.charCodeAt(0) : Number(low);
  const to = lastLetter ? lastLetter.charCodeAt(0) : Number(high);
  const stride = (Number(by) || 1) * (to < from ? -1 : 1);
  const length = Math.floor((to - from) / stride) + 1;
  if (!firstLetter && !(length <= MAX_RANGE)) return [NUMBER];
  const width = /^0\d/.test(low) || /^0\d/.test(high) ? Math.max(low.length, high.length) : 0;
  return Array.from({ length }, (_, index) => {
    const value = from + index * stride;
    return firstLetter ? String.fromCharCode(value).replace('\\', STAR) : String(value).padStart(width, '0');
  });
}

/** The alternatives that are complete, and the forms of the one being read. */
type Group = { done: string[]; current: string[]; hasComma: boolean };

/** Brace expansion of text in which a backslash quotes. The budget throws before it grows too far. */
export function expandBraces(text: string, budget: Budget): string[] {
  const open: Group[] = [];
  let group: Group = { done: [], current: [''], hasComma: false };
  const append = (endings: string[]): void => {
    const longest = (forms: string[]): number => forms.reduce((most, form) => Math.max(most, form.length), 0);
    const grown = endings.length > 1 ? longest(group.current) : 0;
    const count = group.current.length * endings.length;
    budget.repeat(count - 1);
    budget.spend(count * (longest(endings) + grown + 1));
    group.current = group.current.flatMap((start) => endings.map((ending) => start + ending));
  };
  const close = (closer: string): void => {
    const { done, current, hasComma } = group;
    group = open.pop() as Group;
    if (hasComma && closer) append([...done, ...current]);
    else if (hasComma) append(current.map((last) => `{${done.join(',')},${last}`));
    else append(current.flatMap((body) => (closer && range(body)) || `{${body}${closer}`));
  };
  for (const [token] of text.matchAll(/\\.?|[{},]|[^\\{},]+/gs)) {
    if (token === '{') {
      // Each level copies what the levels inside it made.
      budget.spend(open.push(group));
      group = { done: [], current: [''], hasComma: false };
    } else if (token === '}' && open.length > 0) close('}');
    else if (token === ',' && open.length > 0) {
      budget.repeat(1);
      for (const form of group.current) group.done.push(form);
      group.current = [''];
      group.hasComma = true;
    } else append([token]);
  }
  while (open.length > 0) close('');
  return group.current;
}
