import { isUtf8 } from 'node:buffer';
import { existsSync, readFileSync } from 'node:fs';
import { CordonError } from '../../../base/errors.ts';
import { howToQuote } from '../stray-flags.ts';

const OWN_ARGUMENTS = '/proc/self/cmdline';

/** Node has put U+FFFD for each byte that is not UTF-8, so the word would name another file. Only Linux can tell. */
function lostBytes(words: readonly string[]): boolean {
  const isSuspect = words.some((word) => word.includes('\ufffd'));
  return isSuspect && existsSync(OWN_ARGUMENTS) && !isUtf8(readFileSync(OWN_ARGUMENTS));
}

/** A script, or after `--` a program and its arguments. */
export function commandOf(words: string[]): string | string[] {
  if (lostBytes(words)) {
    throw new CordonError(
      'INVALID_ARGUMENT',
      "An argument is not UTF-8. In a script, write such a byte as $'\\377', or send the names through stdin.",
    );
  }
  if (process.argv.at(-words.length - 1) === '--') return words;
  if (words.length === 1) return words[0] ?? '';
  throw new CordonError('INVALID_ARGUMENT', howToQuote('exec'));
}
