import { STAR } from '../placeholders.ts';
import { type Arguments, type FlagList, itemsOf } from '../programs/arguments.ts';
import { wildcard } from '../wildcard.ts';

type OneOrMore<T> = T | T[];

/** Every field that is given must hold. Within a field, any one entry will do. See docs/reference/policy.md. */
export type Conditions = {
  subcommand?: OneOrMore<string>;
  flags?: FlagList;
  args?: OneOrMore<string>;
  text?: string;
  min_operands?: number;
  max_operands?: number;
  with?: Conditions;
  unless?: OneOrMore<Conditions>;
};

export type RuleInput = { parsed: Arguments; args: readonly string[]; input?: string | undefined };

export const asList = <T>(value: OneOrMore<T> | undefined): T[] =>
  value === undefined ? [] : Array.isArray(value) ? value : [value];

const choices = new Map<string, string[]>();
const expressions = new Map<string, RegExp>();

/** `rm|remove|delete-*`: alternatives, with `*` for any text. */
export function fits(choice: string, word: string): boolean {
  let patterns = choices.get(choice);
  if (!patterns) {
    patterns = choice.replaceAll('*', STAR).split('|');
    choices.set(choice, patterns);
  }
  return patterns.some((pattern) => wildcard(pattern, word));
}

export function cachedRegExp(source: string): RegExp {
  let compiled = expressions.get(source);
  if (!compiled) {
    compiled = new RegExp(source, 'im');
    expressions.set(source, compiled);
  }
  return compiled;
}

/** How many operands the subcommand uses up, or undefined when it is another. */
export function subcommandLength(phrases: OneOrMore<string>, parsed: Arguments, lenient = true): number | undefined {
  for (const phrase of asList(phrases)) {
    const words = itemsOf(phrase);
    // How many words may have been matched so far.
    let counts = [0];
    for (const [index, operand] of parsed.operands.entries()) {
      // It may be the value of a flag that Cordon does not know, or a toolchain, as in `cargo +nightly`.
      const mayBeSkipped = lenient && (parsed.doubtful.has(index) || operand[0] === '+');
      const advanced = counts.filter((count) => fits(words[count] ?? '', operand)).map((count) => count + 1);
      if (advanced.includes(words.length)) return index + 1;
      counts = mayBeSkipped ? [...new Set([...counts, ...advanced])] : advanced;
      if (counts.length === 0) break;
    }
  }
  return undefined;
}

/** `lenient` guesses towards a match, which suits a rule that restricts and not one that allows. */
export function holds(conditions: Conditions, subject: RuleInput, lenient = true): boolean {
  const { subcommand, flags, args, text, min_operands = 0, max_operands = Number.POSITIVE_INFINITY } = conditions;
  const { parsed } = subject;
  const used = subcommand === undefined ? 0 : subcommandLength(subcommand, parsed, lenient);
  if (used === undefined || (flags !== undefined && !parsed.has(flags))) return false;
  const operands = parsed.operands.slice(used);
  if (operands.length < min_operands || operands.length > max_operands) return false;
  if (args !== undefined && !asList(args).some((choice) => operands.some((it) => fits(choice, it)))) return false;
  if (text !== undefined && !cachedRegExp(text).test(subject.args.join(' '))) {
    if (!subject.input || !cachedRegExp(text).test(subject.input)) return false;
  }
  if (conditions.with && !holds(conditions.with, subject, lenient)) return false;
  return !asList(conditions.unless).some((exception) => holds(exception, subject, !lenient));
}
