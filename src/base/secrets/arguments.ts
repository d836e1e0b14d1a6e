// Masks the secrets in a program's arguments. Many are known only by the word before them, as in `--password x`, so
// the arguments are written as a command line, masked as one, and read back.
import { quote } from '../text/quote.ts';

/** Left outside the quotes, where a person would type it: `--password='a b'`, `-p'a b'`. */
const LABEL = /^(?:[\w.-]+=|-[a-zA-Z](?=.))/s;
const WORD = /(?:'[^']*'|\\'|[^ ])+/g;
const QUOTED = /'([^']*)'|\\(')/g;

function wordOf(argument: string): string {
  const label = LABEL.exec(argument)?.[0] ?? '';
  return label + quote(argument.slice(label.length));
}

export function redactArguments(argv: readonly string[], redact: (text: string) => string): string[] {
  // Each by itself first: an argument may be a script, and quoting would respell a known value that holds a quote.
  const line = redact(argv.map((argument) => wordOf(redact(argument))).join(' '));
  return Array.from(line.matchAll(WORD), ([word]) => word.replace(QUOTED, '$1$2'));
}
