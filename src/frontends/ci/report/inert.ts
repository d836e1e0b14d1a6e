import { visibleLines } from '../../../base/text/format.ts';

// The runners of GitHub and Azure are .NET programs, whose default comparison skips characters such as the soft
// hyphen. So whatever is not printable ASCII counts as absent here.
const GAP = '[^ -~\\n]';
/** `##[group]`, `##vso[…]` and `##teamcity[…]` are obeyed anywhere in a line. */
const HASH_COMMAND = new RegExp(`(#${GAP}*#(?:[A-Za-z]|${GAP})*)\\[`, 'g');
/** `::name::` is obeyed after any white space. */
const COLON_COMMAND = new RegExp(`^([^!-~\\n]*:)(?=${GAP}*:)`, 'gm');

/**
 * Text that neither a terminal nor a CI system will obey. GitLab's section markers need a carriage return and an
 * escape, which are shown like every other control character.
 */
export function inert(text: string): string {
  return visibleLines(text).replace(HASH_COMMAND, '$1 [').replace(COLON_COMMAND, '$1 ');
}

/** The same for JSON, which ends up in logs too. Escapes leave the values as they are. */
export function inertJson(value: unknown): string {
  return JSON.stringify(value).replace(/[^ -~]|#/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
