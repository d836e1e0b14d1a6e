import type { Invocation } from '../effects.ts';
import { withHome } from '../paths/path.ts';
import { displayText, isUnknown, NUMBER, STAR, withoutPlaceholders } from '../placeholders.ts';
import { wildcard } from '../wildcard.ts';

// Patterns as `command_allowlist`, `approvals.deny` and grants write them: shell words, where a bare `*` is any text.

const GAP = '\ufde8';
export const SYSTEM_PROGRAM = /^(\/usr(\/local)?)?\/s?bin\/[^/]+$/;
const MAX_GRANT = 1000;

export type CommandPattern = { written: string; words: string[]; text: string };

export function readPattern(written: string, home: string): CommandPattern {
  const words = (withoutPlaceholders(written).match(/(?:'[^']*'|"[^"]*"|\\.|\S)+/gs) ?? []).map((word) =>
    withHome(word, home).replace(
      /'([^']*)'|"([^"]*)"|\\(.)|\*/gs,
      (_, single, double, escaped) => single ?? double ?? escaped ?? STAR,
    ),
  );
  return { written, words, text: words.join(GAP) };
}

function fitsText(pattern: string, text: string, gap: string): boolean {
  // `git push *` covers a plain `git push` too.
  return wildcard(pattern, text) || (pattern.endsWith(gap + STAR) && wildcard(pattern.slice(0, -2), text));
}

/** What is unknown in a command stays a placeholder, which only a wildcard matches. */
const subjectOf = (words: string[]): string[] => words.map((word) => (isUnknown(word) ? word : displayText(word)));

export function covers({ text }: CommandPattern, words: string[]): boolean {
  const [program = '', ...args] = subjectOf(words);
  const names = SYSTEM_PROGRAM.test(program) ? [program, program.slice(program.lastIndexOf('/') + 1)] : [program];
  // A wildcard in the name never reaches into a folder: `git*` is not `git-tools/run`.
  if (text !== STAR && program.includes('/') && names.length === 1 && !text.split(GAP)[0]?.includes('/')) return false;
  return names.some((name) => fitsText(text, [name, ...args].join(GAP), GAP));
}

/** The invocation, or a wrapper around it, that the pattern covers. `timeout *` alone covers nothing that it wraps. */
export function coveredPart(pattern: CommandPattern, invocation: Invocation): Invocation | undefined {
  for (let part: Invocation | undefined = invocation; part; part = part.wrapper) {
    const namesIt = part === invocation || pattern.words.some((word) => word.includes(invocation.name));
    if (namesIt && covers(pattern, part.words)) return part;
  }
  return undefined;
}

/** A denial is read generously: without regard to case, folder or quoting, and with leading flags left out. */
export function denies({ text }: CommandPattern, { name, words, args }: Invocation, firstOperand?: string): boolean {
  const pattern = text.replaceAll(GAP, ' ').toLowerCase();
  const fromOperand = args.slice(Math.max(0, args.indexOf(firstOperand ?? '')));
  const flagsFirst = [
    ...fromOperand.slice(0, 1),
    ...fromOperand.slice(1).sort((a, b) => Number(b[0] === '-') - Number(a[0] === '-')),
  ];
  return [words, [name, ...args], [name, ...fromOperand], [name, ...flagsFirst]].some((form) =>
    fitsText(pattern, displayText(form.join(' ')).toLowerCase(), ' '),
  );
}

/** A pattern with `|`, `;`, `&` or `>` in it speaks of more than one simple command, so it meets the whole text. */
export function deniesScript({ text }: CommandPattern, script: string): boolean {
  return /[|;&>]/.test(text) && wildcard(text.replaceAll(GAP, ' ').toLowerCase(), script.trim().toLowerCase());
}

export function quoteWords(words: string[]): string {
  const quote = (word: string): string =>
    word === '<' || /^[\w@%+=:,./>-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
  return words.map((word) => quote(displayText(word))).join(' ');
}

/** The pattern that covers these words and no others, if there is one. */
export function exactPattern(words: string[]): string | undefined {
  if (words.some((word) => isUnknown(word) || word.includes(NUMBER))) return undefined;
  const pattern = quoteWords(words);
  return pattern.length <= MAX_GRANT ? pattern : undefined;
}
